package job_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"time"

	"github.com/weirkit/weir/job"
	"github.com/weirkit/weir/policy"
	"github.com/weirkit/weir/store/memstore"
	"github.com/weirkit/weir/transport"
)

func ExampleDefineHTTP() {
	var calls atomic.Int32
	crm := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if calls.Add(1) <= 4 {
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		fmt.Println("received", r.Method, r.URL, "with", r.Header.Get("Authorization"))
	}))
	defer crm.Close()
	ctx, st, apiKey := context.Background(), memstore.New(nil), "demo-key"

	client := &http.Client{Transport: transport.New(nil, &transport.Options{
		DeadLetters: &transport.DeadLetters{Queue: st, Name: "crm"},
		Sign: func(req *http.Request) error {
			req.Header.Set("Authorization", "Bearer "+apiKey)
			return nil
		},
		Backoff: policy.Constant(time.Millisecond, 3),
	})}
	q := job.New(st, nil)
	job.DefineHTTP(q, "crm", client, nil)

	resp, err := client.Post(crm.URL+"/contacts", "application/json", strings.NewReader(`{"name":"Ada"}`))
	if dead, ok := errors.AsType[*transport.DeadLetterError](err); ok && dead.KeepErr == nil {
		fmt.Println("kept for later")
	} else if err != nil {
		log.Fatal(err)
	} else {
		resp.Body.Close()
	}

	if _, err := q.RetryAll(ctx, "crm"); err != nil {
		log.Fatal(err)
	}
	fmt.Println(q.RunDue(ctx))
	// Output:
	// kept for later
	// received POST /contacts with Bearer demo-key
	// 1 done, 0 dead, 0 waiting, 0 retries <nil>
}
