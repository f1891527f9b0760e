//go:build unix

package main

import (
	"os"
	"strings"
	"testing"
	"time"
)

func TestTenThousandContactsSurviveInterruptsAndKills(t *testing.T) {
	t.Parallel()
	out := tempOut(t)
	for i, signal := range []os.Signal{os.Interrupt, os.Kill, os.Kill, os.Interrupt, os.Kill, os.Kill, os.Kill} {
		p := start(t, out)
		data, _ := os.ReadFile(out + ".resume")
		before, _ := parseProgress(data)
		awaitRows(t, out, max(before.Rows, 0)+1)
		time.Sleep(time.Duration(i) * 7 * time.Millisecond) // to strike at different points of a page
		if err := p.Process.Signal(signal); err != nil {
			t.Fatal(err)
		}
		if signal == os.Interrupt {
			p.want(t, 130, "run it again")
		} else {
			p.want(t, -1)
		}
	}
	start(t, out).want(t, 0, "10000 rows, 0 of them", "] 100%  10000 of 10000")
	wantStandInRows(t, out, 10_000)

	start(t, out).want(t, 0, "is complete: 10000 rows")
	wantStandInRows(t, out, 10_000)
}

func TestASecondExportLeavesTheFileAlone(t *testing.T) {
	t.Parallel()
	out := tempOut(t)
	first := start(t, out, "-contacts", "1000000")
	awaitRows(t, out, 0)
	start(t, out, "-contacts", "1000000").want(t, 1, "another export")
	if err := first.Process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	first.want(t, 130)
}

// version1 copies an export of 203 contacts that stopped after its first page.
func version1(t *testing.T) (out, rows, record string) {
	out, rows, record = tempOut(t), read(t, "testdata/v1.jsonl"), read(t, "testdata/v1.jsonl.resume")
	write(t, out, rows)
	write(t, out+".resume", record)
	return out, rows, record
}

// A kill rarely lands between writing a page and recording it, so this leaves what
// such a kill would.
func TestRowsPastTheRecordAreCutOff(t *testing.T) {
	t.Parallel()
	out, rows, _ := version1(t)
	write(t, out, rows+rows+`{"contact":{"id":90`)
	write(t, out+".resume.tmp", `{"version":1,"ne`)
	start(t, out, "-contacts", "203").want(t, 0, "203 rows")
	wantStandInRows(t, out, 203)
}

func TestAFileThatIsNotAsItWasLeftIsNotTouched(t *testing.T) {
	t.Parallel()
	_, rows, record := version1(t)
	for name, c := range map[string]struct{ rows, record, contacts, text string }{
		"someone else's": {"my notes\n", "", "203", "remove it or choose another -out"},
		"shortened":      {rows[:100], record, "203", "has changed"},
		"emptied":        {"", record, "203", "has changed"},
		"saved as CRLF":  {strings.ReplaceAll(rows, "\n", "\r\n"), record, "203", "has changed"},
		"record cut":     {rows, record[:40], "203", "cannot be read"},
		"record newer":   {rows, strings.Replace(record, `"version":1`, `"version":2`, 1), "203", "version 2"},
		"point missing":  {rows, strings.Replace(record, `"next"`, `"x"`, 1), "203", "lacks"},
		"other flags":    {rows, record, "204", "other flags"},
	} {
		out := tempOut(t)
		if write(t, out, c.rows); c.record != "" {
			write(t, out+".resume", c.record)
		}
		if start(t, out, "-contacts", c.contacts).want(t, 1, c.text); read(t, out) != c.rows {
			t.Errorf("%s: the file was changed", name)
		}
	}
}
