package zones

import (
	"archive/zip"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	_ "time/tzdata"
)

func TestEveryZoneIsFoundInAnyCaseUnderItsOwnName(t *testing.T) {
	root, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		t.Fatal(err)
	}
	database, err := zip.OpenReader(filepath.Join(strings.TrimSpace(string(root)), "lib", "time", "zoneinfo.zip"))
	if err != nil {
		t.Skipf("this Go installation has no zone database; the one from go.dev does: %v", err)
	}
	defer database.Close()
	for _, f := range database.File {
		for _, typed := range []string{f.Name, strings.ToLower(f.Name), strings.ToUpper(f.Name)} {
			if zone, err := Load(typed); err != nil || zone.String() != f.Name {
				t.Errorf("%s gave %v, %v", typed, zone, err)
			}
		}
	}
}

func TestWhatIsNoZone(t *testing.T) {
	for _, name := range []string{"", "Local", "localtime", "Istanbul", "+03:00", "../../etc/passwd", "Europe"} {
		if zone, err := Load(name); err == nil || !strings.Contains(err.Error(), "Europe/Istanbul") {
			t.Errorf("%q gave %v, %v", name, zone, err)
		}
	}
}
