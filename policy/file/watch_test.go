package file

import (
	"bytes"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// watch starts to watch f. Its function lets some polls pass, and returns what
// they reported.
func watch(t *testing.T, f *File) (after func(polls int) []string) {
	reports := make(chan string, 100)
	go f.Watch(t.Context(), &WatchOptions{Interval: time.Minute, OnReload: func(changes []Change, err error) {
		reports <- fmt.Sprint(len(changes), " ", err)
	}})
	return func(polls int) (got []string) {
		time.Sleep(time.Duration(polls) * time.Minute)
		synctest.Wait()
		for len(reports) > 0 {
			got = append(got, <-reports)
		}
		return got
	}
}

func TestWatchNoticesEachWayOfSaving(t *testing.T) {
	for name, save := range map[string]func(t *testing.T, path string, quota int){
		"in place, with the same size and time": func(t *testing.T, path string, quota int) {
			write(t, path, withQuota(quota))
			must(t, os.Chtimes(path, time.Unix(1e9, 0), time.Unix(1e9, 0)))
		},
		"an editor's rename": func(t *testing.T, path string, quota int) {
			write(t, path+".swp", withQuota(quota))
			must(t, os.Rename(path+".swp", path))
		},
		"a ConfigMap's symlink swap": func(t *testing.T, path string, quota int) {
			t.Chdir(filepath.Dir(path))
			version := fmt.Sprint("..v", quota)
			must(t, os.Mkdir(version, 0o700))
			write(t, version+"/limits.yaml", withQuota(quota))
			must(t, os.Symlink(version, "..data_tmp"))
			must(t, os.Rename("..data_tmp", "..data"))
			must(t, os.RemoveAll(fmt.Sprint("..v", quota-1)))
			if quota == 1 {
				must(t, os.Symlink("..data/limits.yaml", path))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				path := filepath.Join(t.TempDir(), "limits.yaml")
				save(t, path, 1)
				f, err := Open(path)
				must(t, err)
				ref, err := f.Use("a")
				must(t, err)
				after := watch(t, f)
				if got := after(5); got != nil {
					t.Errorf("an untouched file gave %q", got)
				}
				for quota := 2; quota <= 4; quota++ {
					save(t, path, quota)
					if got := after(2); !slices.Equal(got, []string{"1 <nil>"}) || ref.Limit("").Quota() != int64(quota) {
						t.Errorf("version %d gave %q and %v", quota, got, ref.Limit(""))
					}
				}
			})
		})
	}
}

func TestWatchPassesOverAFileThatIsBeingSaved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const text = "limits:\n  a:\n    algorithm: concurrency\n    quota: 200"
		f, ref := open(t, text)
		after := watch(t, f)
		must(t, os.Remove(f.path))
		got := after(1)
		for _, part := range []string{"", text[:len(text)-2], text, text} {
			write(t, f.path, part)
			if got = append(got, after(1)...); got != nil || ref.Limit("").Quota() != 200 {
				t.Fatalf("%q gave %q and %v", part, got, ref.Limit(""))
			}
		}
	})
}

func TestWatchReportsEachRefusalOnceAndItsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, ref := open(t, withQuota(5))
		after := watch(t, f)
		for _, step := range []struct {
			text, want string
			quota      int64
		}{
			{"", "the file is empty", 5},
			{withQuota(-1), "must not be negative", 5},
			{"removed", "limits file: open", 5},
			{withQuota(5), "0 <nil>", 5},
			{withQuota(-1), "must not be negative", 5},
			{withQuota(6), "1 <nil>", 6},
		} {
			if write(t, f.path, step.text); step.text == "removed" {
				must(t, os.Remove(f.path))
			}
			if got := after(10); len(got) != 1 || !strings.Contains(got[0], step.want) || ref.Limit("").Quota() != step.quota {
				t.Errorf("%q gave %q and %v", step.text, got, ref.Limit(""))
			}
		}
	})
}

func TestWatchLogsByDefault(t *testing.T) {
	var logged bytes.Buffer
	defer log.SetOutput(log.Writer())
	log.SetOutput(&logged)
	synctest.Test(t, func(t *testing.T) {
		f, _ := open(t, withQuota(5))
		go f.Watch(t.Context(), nil)
		for _, text := range []string{withQuota(6), withQuota(-1), withQuota(6), one("algorithm: sliding_log, per: 1h, quota: 6")} {
			write(t, f.path, text)
			time.Sleep(2 * time.Second)
			synctest.Wait()
		}
	})
	want := []string{"INFO weir: limit changed", "ERROR weir: limits file refused", "INFO weir: limits file is valid again", "WARN weir: limit changed"}
	if !slices.EqualFunc(strings.Split(strings.TrimSpace(logged.String()), "\n"), want, strings.Contains) {
		t.Errorf("the log is:\n%s", &logged)
	}
}
