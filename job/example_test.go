package job_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"time"

	"github.com/weirkit/weir"
	"github.com/weirkit/weir/job"
	"github.com/weirkit/weir/store/memstore"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	ctx, st := context.Background(), memstore.New(nil)

	type Invoice struct{ Number int }

	q := job.New(st, nil)
	invoices := job.Define(q, "send-invoice", func(_ context.Context, _ *job.Run, in Invoice) error {
		fmt.Println("sending invoice", in.Number)
		return nil
	}, nil)

	_, err := invoices.Add(ctx, Invoice{Number: 1042}, &job.AddOptions{ID: "1042"})
	if err != nil {
		log.Fatal(err)
	}
	summary, err := q.RunDue(ctx) // or, in a service, q.Run(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(summary)
	// Output:
	// sending invoice 1042
	// 1 done, 0 dead, 0 waiting, 0 retries
}

func ExampleRun_Checkpoint() {
	ctx, q := context.Background(), job.New(nil, nil)
	limited := false
	syncPage := func(_ context.Context, page int) error {
		if page == 2 && !limited {
			limited = true
			return &weir.LimitedError{Limit: "crm", RetryAt: time.Now().Add(10 * time.Millisecond)}
		}
		fmt.Println("page", page)
		return nil
	}

	contacts := job.Define(q, "sync-contacts", func(ctx context.Context, run *job.Run, pages int) error {
		page := 0
		if err := run.Restore(&page); err != nil {
			return err
		}
		for ; page < pages; page++ {
			if err := syncPage(ctx, page); err != nil {
				return err // a rate-limit pause comes back to this page
			}
			if err := run.Checkpoint(ctx, page+1); err != nil {
				return err
			}
		}
		return nil
	}, nil)

	_, err := contacts.Add(ctx, 4, nil)
	check(err)
	fmt.Println(q.RunDue(ctx))
	// Output:
	// page 0
	// page 1
	// page 2
	// page 3
	// 1 done, 0 dead, 0 waiting, 0 retries <nil>
}

func ExampleSleep() {
	ctx, q := context.Background(), job.New(nil, nil)

	signups := job.Define(q, "onboard", func(_ context.Context, run *job.Run, user string) error {
		switch run.Step {
		case "":
			fmt.Println("account made for", user)
			return job.Sleep("welcome", 50*time.Millisecond) // keeps its worker
		case "welcome":
			fmt.Println("welcome sent to", user)
			return job.Sleep("tips", 3*24*time.Hour) // frees its worker
		default:
			fmt.Println("tips sent to", user)
			return nil
		}
	}, nil)

	_, err := signups.Add(ctx, "user-7", nil)
	check(err)
	fmt.Println(q.RunDue(ctx))
	// Output:
	// account made for user-7
	// welcome sent to user-7
	// 0 done, 0 dead, 1 waiting, 0 retries <nil>
}

func ExampleAwait() {
	ctx, st, mux := context.Background(), memstore.New(nil), http.NewServeMux()
	// This provider calls back at once, before the job has parked.
	startExport := func(ctx context.Context, _, callback string) error {
		mux.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, callback, strings.NewReader(`{"rows":120}`)))
		return ctx.Err()
	}

	q := job.New(st, &job.Options{BaseURL: "https://example.com/resume"})
	mux.Handle("/resume/", q.Handler())

	exports := job.Define(q, "export", func(ctx context.Context, run *job.Run, table string) error {
		if run.Step == "ready" {
			if run.Reply.TimedOut {
				return weir.Permanent(errors.New("the provider never called back"))
			}
			fmt.Printf("%s: %s\n", table, run.Reply.Body)
			return nil
		}
		callback, err := run.ResumeURL(ctx, &job.ResumeOptions{Timeout: time.Hour})
		if err != nil {
			return err
		}
		if err := startExport(ctx, table, callback); err != nil {
			return err
		}
		return job.Await("ready")
	}, nil)

	_, err := exports.Add(ctx, "orders", nil)
	check(err)
	fmt.Println(q.RunDue(ctx))
	// Output:
	// orders: {"rows":120}
	// 1 done, 0 dead, 0 waiting, 0 retries <nil>
}

func ExampleForm() {
	ctx, q := context.Background(), job.New(nil, &job.Options{BaseURL: "https://example.com/resume"})
	var mailed string
	refunds := job.Define(q, "refund", func(ctx context.Context, run *job.Run, order string) error {
		if run.Step == "reviewed" {
			fmt.Println(order, run.Reply.Values["verdict"], run.Reply.Values["amount"])
			return nil
		}
		link, err := run.ResumeURL(ctx, &job.ResumeOptions{Timeout: 48 * time.Hour, Form: &job.Form{
			Title: "Refund for order " + order,
			Fields: []job.Field{
				{Name: "verdict", Label: "Decision", Kind: job.Choice, Choices: []string{"Approve", "Decline"}, Required: true},
				{Name: "amount", Label: "Amount in EUR", Kind: job.Number, Required: true},
				{Name: "on", Label: "Pay on", Kind: job.Date},
				{Name: "note", Label: "Note to the customer"},
			},
		}})
		if err != nil {
			return err
		}
		mailed = link
		return job.Await("reviewed")
	}, nil)
	_, err := refunds.Add(ctx, "1042", nil)
	check(err)
	fmt.Println(q.RunDue(ctx))

	for _, amount := range []string{"a lot", "12.50", "99"} {
		answers := url.Values{"verdict": {"Approve"}, "amount": {amount}}
		req, w := httptest.NewRequest(http.MethodPost, mailed, strings.NewReader(answers.Encode())), httptest.NewRecorder()
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		q.Handler().ServeHTTP(w, req)
		fmt.Println(w.Code)
	}
	fmt.Println(q.RunDue(ctx))
	// Output:
	// 0 done, 0 dead, 1 waiting, 0 retries <nil>
	// 422
	// 200
	// 409
	// 1042 Approve 12.50
	// 1 done, 0 dead, 0 waiting, 0 retries <nil>
}

func ExampleQueue_DeadLetters() {
	ctx, q := context.Background(), job.New(nil, nil)
	fault := weir.Permanent(errors.New("the key was revoked"))
	_, err := job.Define(q, "charge", func(context.Context, *job.Run, int) error { return fault }, nil).Add(ctx, 1250, &job.AddOptions{ID: "1042"})
	check(err)
	fmt.Println(q.RunDue(ctx))

	for opts := (job.ListOptions{Name: "charge"}); ; {
		page, next, err := q.DeadLetters(ctx, &opts)
		if err != nil {
			log.Fatal(err)
		}
		for _, letter := range page {
			fmt.Printf("%s %s, attempt %d: %q\n", letter.ID, letter.Args, letter.Attempts, letter.Error)
		}
		if opts.After = next; next == "" {
			break
		}
	}

	fault = nil
	fmt.Println(q.RetryAll(ctx, "charge"))
	fmt.Println(q.RunDue(ctx))
	// Output:
	// 0 done, 1 dead, 0 waiting, 0 retries <nil>
	// charge:1042 1250, attempt 1: "the key was revoked"
	// 1 <nil>
	// 1 done, 0 dead, 0 waiting, 0 retries <nil>
}
