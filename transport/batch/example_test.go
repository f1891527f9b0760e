package batch_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"strings"
	"time"

	"github.com/weirkit/weir/transport/batch"
)

// lookUp stands in for a call to an API.
func lookUp(_ context.Context, email string) (string, error) {
	_, domain, ok := strings.Cut(email, "@")
	if !ok {
		return "", errors.New("no such address")
	}
	return domain, nil
}

func ExampleSlice() {
	ctx := context.Background()
	emails := []string{"a@example.com", "b@example.org", "nobody", "c@example.net"}

	results, err := batch.Slice(ctx, emails, lookUp, &batch.Options[string, string]{
		Size: 2,
		After: func(_ context.Context, b batch.Batch[string, string]) (time.Duration, error) {
			fmt.Printf("%d of %d done, %d failed\n", b.Progress.Done, b.Progress.Total, b.Progress.Failed)
			switch {
			case b.Progress.Failed > 10:
				return 0, batch.ErrStop
			case b.Progress.Failed > 0:
				return time.Second, nil // slow down
			}
			return b.Wait, nil
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, r := range results {
		fmt.Printf("%s: %q, %v\n", r.Item, r.Value, r.Err)
	}
	// Output:
	// 2 of 4 done, 0 failed
	// 4 of 4 done, 1 failed
	// a@example.com: "example.com", <nil>
	// b@example.org: "example.org", <nil>
	// nobody: "", no such address
	// c@example.net: "example.net", <nil>
}

func ExampleSeq() {
	emails := slices.Values([]string{"a@example.com", "nobody"})
	for r, err := range batch.Seq(context.Background(), emails, lookUp, nil) {
		if err != nil {
			log.Fatal(err) // the run ended early
		}
		fmt.Printf("%s: %q, %v\n", r.Item, r.Value, r.Err)
	}
	// Output:
	// a@example.com: "example.com", <nil>
	// nobody: "", no such address
}
