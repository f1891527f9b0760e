package cron

import (
	"errors"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"
)

func mustParse(t testing.TB, expr string) Spec {
	t.Helper()
	s, err := Parse(expr, nil)
	if err != nil {
		t.Fatalf("%q: %v", expr, err)
	}
	return s
}

func instant(t testing.TB, text string) time.Time {
	t.Helper()
	at, err := time.Parse("2006-01-02 15:04Z07:00", text)
	if err != nil {
		t.Fatal(err)
	}
	return at
}

func TestSpellingsOfOneScheduleAgree(t *testing.T) {
	for _, same := range [][]string{
		{"0 9 * * 1-5", "00 09 * * MON-FRI", "0\t9  *  * Monday-friday", "0 9 ? * mon,Tues,wed,thurs,5"},
		{"0 0 * * 0", "0 0 * * 7", "@weekly", "@WEEKLY", "0 0 * * sunday"},
		{"0 0 * * 5-7", "0 0 * * fri-sun", "0 0 * * 0,5,6"},
		{"0 * * * *", "@hourly", "*/60 * * * *", "0 */1 * * *"},
		{"0 0 1 1 *", "@yearly", "@annually", "0 0 1 January *"},
		{"0 0 * * *", "@daily", "@midnight", "TZ=UTC @daily"},
		{"0 0 1 * *", "@monthly"},
		{"5-50/15 22-2 * sept *", "5,20,35,50 0-2,22,23 * 9 *", "5/15 22-23,0-2 * September *"},
	} {
		want := mustParse(t, same[0])
		for _, expr := range same[1:] {
			got, at := mustParse(t, expr), instant(t, "2026-01-01 00:00Z")
			for range 30 {
				if !got.Next(at).Equal(want.Next(at)) {
					t.Fatalf("after %v, %q gives %v and %q gives %v", at, expr, got.Next(at), same[0], want.Next(at))
				}
				at = want.Next(at)
			}
		}
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	for expr, want := range map[string]string{
		"":                             "it has 0 fields",
		"0 0 9 * * *":                  "it has 6 fields",
		"60 9 * * *":                   `the minute is "60"; it must be *, or 0 to 59`,
		"0 24 * * *":                   `the hour is "24"`,
		"0 9 0 * *":                    `the day of month is "0"`,
		"0 9 L * *":                    `the day of month is "L"`,
		"0 9 * 13 *":                   `the month is "13"`,
		"0 9 * * funday":               `the day of week is "funday"`,
		"*/0 9 * * *":                  `the minute is "*/0"`,
		", 9 * * *":                    `the minute is ","`,
		"*-5 9 * * *":                  `the minute is "*-5"`,
		"0 9 30 2 *":                   `it never occurs: month "2" has no day "30"`,
		"@every 5m":                    `"@every 5m" is not one of @hourly`,
		"@reboot":                      `"@reboot" is not one of`,
		"CRON_TZ=Mars/Olympus @hourly": `the zone "Mars/Olympus" is unknown`,
		"CRON_TZ= @hourly":             `the zone ""`,
	} {
		if _, err := Parse(expr, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", expr, err, want)
		}
	}
	if _, err := Parse("0 0 31 4,6 *", nil); !errors.Is(err, ErrNever) {
		t.Errorf("31 April: got %v, want ErrNever", err)
	}
	if _, err := Parse("CRON_TZ=Asia/Tokyo @daily", time.UTC); err == nil || !strings.Contains(err.Error(), "two time zones") {
		t.Errorf("two zones: got %v", err)
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"0 9 * * *", "*/15 9-17 1,15 jan-mar Mon-Fri", "@hourly", "CRON_TZ=America/Havana 30 0 * * 0", "0 0 */28 2 1", ", * * * *"} {
		f.Add(seed)
	}
	from := time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
	f.Fuzz(func(t *testing.T, expr string) {
		s, err := Parse(expr, nil)
		if err != nil {
			return
		}
		next := s.Next(from)
		if !next.After(from) {
			t.Fatalf("%q was accepted, and its next time is %v", expr, next)
		}
		if latest, ok := s.Latest(from, next); !ok || !latest.Equal(next) {
			t.Fatalf("%q: Next is %v, and Latest up to then is %v", expr, next, latest)
		}
		moved := s.moved(7, 0)
		if again, err := Parse(moved.String(), s.zone); err != nil || again.minutes != moved.minutes {
			t.Fatalf("%q moved to %q, which reads back as %b, %v", expr, moved, again.minutes, err)
		}
	})
}
