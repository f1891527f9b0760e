package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/weirkit/weir/job"
	"github.com/weirkit/weir/store"
)

func (a *app) deadCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dead",
		Short: "List, show, retry and drop dead letters",
		Long:  "List, show, retry and drop the dead letters of the queue that --store names. Its program may be running.",
	}
	cmd.AddCommand(a.deadListCommand(), a.deadShowCommand(), a.deadRetryCommand(), a.deadDropCommand())
	return cmd
}

func (a *app) withJobs(use func(q *job.Queue) error) error {
	st, done, err := a.openQueue()
	if err != nil {
		return err
	}
	defer done()
	return use(job.New(st, nil))
}

func (a *app) completeDeadIDs(cmd *cobra.Command, given []string, _ string) (ids []string, _ cobra.ShellCompDirective) {
	// A shell has nowhere to show an error.
	_ = a.withJobs(func(q *job.Queue) error {
		page, _, err := q.DeadLetters(cmd.Context(), nil)
		for _, letter := range page {
			if letter.ID == safe(letter.ID) && !slices.Contains(given, letter.ID) {
				ids = append(ids, letter.ID)
			}
		}
		return err
	})
	return ids, cobra.ShellCompDirectiveNoFileComp
}

func (a *app) deadRetryCommand() *cobra.Command {
	var all bool
	var name string
	cmd := &cobra.Command{
		Use:   "retry ID... | --all",
		Short: "Hand dead letters back to the workers",
		Long: "Make dead letters pending again, with all their attempts and their last checkpoint.\n\n" +
			"This runs nothing: the program's workers start them through its limiter, by default one a second for each name.",
		Example:           "  weir dead retry --store jobs.db sync:42\n  weir dead retry --store jobs.db --all --name sync",
		ValidArgsFunction: a.completeDeadIDs,
		RunE: func(cmd *cobra.Command, ids []string) error {
			switch {
			case all == (len(ids) > 0):
				return wrongCall("give either IDs or --all")
			case cmd.Flags().Changed("name") && (!all || name == ""):
				return wrongCall("--name goes with --all, and must not be empty")
			}
			return a.withJobs(func(q *job.Queue) error {
				n, err := 0, error(nil)
				if all {
					n, err = q.RetryAll(cmd.Context(), name)
				} else {
					n, err = changeEach(cmd.Context(), ids, q.Retry)
				}
				return a.reportChange("retried", n, "%s will run again when a worker is free.\n", err)
			})
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "retry every dead letter")
	cmd.Flags().StringVar(&name, "name", "", "with --all, only the jobs of this `NAME`")
	return cmd
}

func (a *app) deadDropCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "drop ID...",
		Short:             "Delete dead letters for good",
		Example:           "  weir dead drop --store jobs.db sync:42",
		ValidArgsFunction: a.completeDeadIDs,
		RunE: func(cmd *cobra.Command, ids []string) error {
			if len(ids) == 0 {
				return wrongCall("ID is missing")
			}
			return a.withJobs(func(q *job.Queue) error {
				n, err := changeEach(cmd.Context(), ids, q.Drop)
				return a.reportChange("dropped", n, "Dropped %s.\n", err)
			})
		},
	}
}

// changeEach goes on past an ID that is no dead letter or cannot be read, and stops if
// the store fails.
func changeEach(ctx context.Context, ids []string, change func(context.Context, string) error) (n int, all error) {
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		switch err := change(ctx, id); {
		case err == nil:
			n++
		case errors.Is(err, job.ErrNotFound), errors.Is(err, job.ErrNotDead):
			all = errors.Join(all, err)
		case errors.Is(err, store.ErrFormat):
			all = errors.Join(all, fmt.Errorf("%.200q: %w", id, err))
		default:
			return n, errors.Join(all, err)
		}
	}
	return n, all
}

// reportChange says how many letters were changed, even if others were not.
func (a *app) reportChange(key string, n int, format string, failure error) error {
	if n == 0 && failure != nil {
		return failure
	}
	return errors.Join(failure, a.print(map[string]int{key: n}, func(w io.Writer) {
		if n == 0 {
			fmt.Fprintln(w, "There are no such dead letters.")
			return
		}
		fmt.Fprintf(w, format, plural(n, "dead letter"))
	}))
}
