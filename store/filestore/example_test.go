package filestore_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/weirkit/weir/job"
	"github.com/weirkit/weir/store/filestore"
)

func ExampleOpen() {
	dir, err := os.MkdirTemp("", "weir")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	st, err := filestore.Open(filepath.Join(dir, "jobs.db"), nil)
	if err != nil {
		log.Fatal(err)
	}
	q := job.New(st, nil)
	report := job.Define(q, "report", func(_ context.Context, _ *job.Run, month string) error {
		fmt.Println("reporting on", month)
		return nil
	}, nil)
	ctx := context.Background()
	if _, err := report.Add(ctx, "March", nil); err != nil {
		log.Fatal(err)
	}
	fmt.Println(q.RunDue(ctx))
	// Output:
	// reporting on March
	// 1 done, 0 dead, 0 waiting, 0 retries <nil>
}
