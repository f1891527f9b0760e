//go:build unix

package job_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weirkit/weir"
	"github.com/weirkit/weir/internal/valkeytest"
	"github.com/weirkit/weir/job"
	"github.com/weirkit/weir/policy"
	"github.com/weirkit/weir/store"
)

const victimEnv = "WEIR_TEST_VICTIM"

// What the job with argument n does is n modulo fates.
const (
	plain = iota
	sleepsInPlace
	sleepsInStore
	awaitsInVain
	checkpoints
	meetsALimit
	failsTwice
	failsForGood
	panics
	fates
)

// doomedJob prints a line at its start and, if it gets there, at its end.
func doomedJob(ctx context.Context, run *job.Run, n int) error {
	fmt.Println("ran", n)
	time.Sleep(rand.N(3 * time.Millisecond))
	var saved int
	if err := run.Restore(&saved); err != nil {
		return err
	}
	switch fate := n % fates; {
	case run.Step == "answered" && !run.Reply.TimedOut:
		fmt.Println("wrong", n)
	case run.Step != "":
		if until, _ := strconv.ParseInt(run.Step, 10, 64); time.Now().UnixMilli() < until {
			fmt.Println("early", n)
		}
	case fate == sleepsInPlace || fate == sleepsInStore:
		d := map[int]time.Duration{sleepsInPlace: 30 * time.Millisecond, sleepsInStore: 300 * time.Millisecond}[fate]
		return job.Sleep(fmt.Sprint(time.Now().Add(d).UnixMilli()), d)
	case fate == awaitsInVain:
		if _, err := run.ResumeURL(ctx, &job.ResumeOptions{Timeout: 200 * time.Millisecond}); err != nil {
			return err
		}
		return job.Await("answered")
	case fate == checkpoints:
		fmt.Println("from", n, saved)
		for saved < 3 {
			saved++
			if err := run.Checkpoint(ctx, saved); err != nil {
				return err
			}
			fmt.Println("saved", n, saved)
		}
	case fate == meetsALimit && saved == 0:
		return errors.Join(run.Checkpoint(ctx, 1), &weir.LimitedError{RetryAt: time.Now().Add(100 * time.Millisecond)})
	case fate == failsTwice && run.Attempt <= 2, fate == failsForGood:
		return errors.New("doomed")
	case fate == panics:
		panic("doomed")
	}
	fmt.Println("finished", n)
	return nil
}

func TestNoJobIsLostToSIGKILL(t *testing.T) {
	if where := os.Getenv(victimEnv); where != "" {
		q := job.New(openShared(t, where), &job.Options{
			Workers: 20, Lease: time.Second, LongWait: 100 * time.Millisecond, Poll: 20 * time.Millisecond,
			RetryEvery: time.Millisecond, BaseURL: "https://example.com",
		})
		job.Define(q, "doomed", doomedJob, &job.TypeOptions{Backoff: policy.Exponential(10*time.Millisecond, 4, 3)})
		go func() { // the pipe closes if the test itself dies
			_, _ = io.Copy(io.Discard, os.Stdin)
			os.Exit(1)
		}()
		t.Fatal(q.Run(t.Context()))
	}
	t.Parallel()
	t.Run("file", func(t *testing.T) { t.Parallel(); killWorkers(t, filepath.Join(t.TempDir(), "jobs.db")) })
	t.Run("valkey", func(t *testing.T) { t.Parallel(); killWorkers(t, valkeytest.Start(t, nil).URL()) })
}

func killWorkers(t *testing.T, where string) {
	const jobs = 1000
	st := openShared(t, where)
	q := job.New(st, nil)
	doomed := job.Define[int](q, "doomed", nil, nil)
	var adding sync.WaitGroup
	for n := range jobs {
		adding.Go(func() { // together, they share the writes to disk
			if _, err := doomed.Add(t.Context(), n, &job.AddOptions{ID: fmt.Sprint(n)}); err != nil {
				t.Error(err)
			}
		})
	}
	adding.Wait()
	depth := func() (c store.JobCount) {
		counts, err := st.CountJobs(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		return append(counts, c)[0]
	}
	finished, saved := map[int]bool{}, map[int]int{}
	kills, caught, retried := 0, 0, 0
	rng := rand.New(rand.NewPCG(1, 5))
	for deadline := time.Now().Add(3 * time.Minute); ; kills++ {
		c := depth()
		if c.Pending+c.Running == 0 {
			break
		}
		if caught += min(c.Running, 1); time.Now().After(deadline) {
			t.Fatalf("after %d kills, %+v are left", kills, c)
		}
		for _, line := range runVictim(t, where, 1+rng.IntN(300), func() {
			// A second process works on the dead letters while the jobs run.
			if page, _, err := q.DeadLetters(t.Context(), &job.ListOptions{Max: 1}); err != nil {
				t.Error(err)
			} else if len(page) > 0 && retried < 5 {
				if retried++; q.Retry(t.Context(), page[0].ID) != nil {
					t.Error("a dead letter could not be retried")
				}
			}
		}) {
			var what string
			var n, at int
			_, _ = fmt.Sscan(line, &what, &n, &at)
			switch {
			case what == "finished":
				finished[n] = true
			case what == "saved":
				saved[n] = at
			case what == "from" && at >= saved[n], what == "ran":
			default:
				t.Errorf("the worker printed %q", line)
			}
		}
	}
	lapsed := 0
	for n := range jobs {
		info, err := q.Get(t.Context(), fmt.Sprint("doomed:", n))
		switch dead := info.State == store.JobDead && string(info.Args) == fmt.Sprint(n); {
		case err != nil:
			t.Errorf("job %d is lost: %v", n, err)
		case dead && strings.Contains(info.Error, "in a row"):
			lapsed++
		case n%fates >= failsForGood && dead && info.Attempts == 4 && strings.Contains(info.Error, "doomed"):
		case n%fates < failsForGood && info.State == store.JobDone && finished[n]:
		default:
			t.Errorf("job %d ended as %+v; it finished: %v", n, info, finished[n])
		}
	}
	t.Logf("%d kills, %d with jobs running; %d dead letters, %d of them for lapses", kills, caught, depth().Dead, lapsed)
	if caught < 5 || retried == 0 || lapsed > jobs/20 {
		t.Errorf("the test proves little: it retried %d letters", retried)
	}
}

// runVictim starts a worker, calls meanwhile, and kills the worker soon after
// it has printed some lines or fallen silent. It returns all that it printed.
func runVictim(t *testing.T, where string, lines int, meanwhile func()) (printed []string) {
	cmd := exec.Command(os.Args[0], "-test.run=^TestNoJobIsLostToSIGKILL$")
	cmd.Env, cmd.Stderr = append(os.Environ(), victimEnv+"="+where), os.Stderr
	_, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	kill := time.AfterFunc(2*time.Second, func() { _ = cmd.Process.Kill() })
	defer kill.Stop()
	for scanner := bufio.NewScanner(out); scanner.Scan(); {
		if printed = append(printed, scanner.Text()); len(printed) == 1 {
			meanwhile()
		}
		if len(printed) < lines {
			kill.Reset(300 * time.Millisecond)
		} else if len(printed) == lines {
			kill.Reset(rand.N(5 * time.Millisecond))
		}
	}
	if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != -1 {
		t.Fatalf("the worker ended by itself: %v\n%s", cmd.ProcessState, strings.Join(printed, "\n"))
	}
	return printed
}
