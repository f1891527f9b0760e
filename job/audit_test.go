package job_test

import (
	"errors"
	"testing"
	"time"

	"github.com/weirkit/weir/job"
	"github.com/weirkit/weir/policy"
)

func TestAuditAllowsForDelayAndJitter(t *testing.T) {
	from := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	nine := job.Schedule{Cron: "0 9 * * *", Jitter: 90 * time.Second}
	if findings, err := job.Audit(from, job.Stagger(nine, nine, nine)...); findings != nil || err != nil {
		t.Errorf("staggered schedules: got %+v, %v", findings, err)
	}

	first := job.Schedule{Name: "first", Cron: "0 9 * * *", Delay: 7 * time.Minute, Jitter: time.Minute}
	second := job.Schedule{Cron: "CRON_TZ=Europe/Istanbul 8 12 * * *"}
	if findings, err := job.Audit(from, first, second); findings != nil || err != nil {
		t.Errorf("a jitter that ends with the minute: got %+v, %v", findings, err)
	}
	first.Jitter = 90 * time.Second
	findings, err := job.Audit(from, first, second)
	if err != nil || len(findings) != 2 {
		t.Fatalf("a jitter that reaches the next minute: got %+v, %v", findings, err)
	}
	want := job.Collision{With: second.Cron, At: from.Add(9*time.Hour + 8*time.Minute)}
	if f := findings[0]; f.OnTheHour || len(f.Collisions) != 1 || f.Collisions[0] != want || f.Proposal != first.Cron {
		t.Errorf("the first: got %+v", f)
	}
	if f := findings[1]; f.Collisions[0].With != "first" || f.Proposal != "CRON_TZ=Europe/Istanbul 14 12 * * *" {
		t.Errorf("the second: got %+v", f)
	}

	if _, err := job.Audit(from, nine, job.Schedule{Cron: "nine"}); !errors.Is(err, policy.ErrInvalid) {
		t.Errorf("a wrong schedule: got %v", err)
	}
}
