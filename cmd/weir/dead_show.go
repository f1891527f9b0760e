package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirkit/weir/job"
	"github.com/weirkit/weir/policy"
	"github.com/weirkit/weir/store"
)

type deadList struct {
	Letters []deadLetter `json:"dead_letters"`
	Next    string       `json:"next,omitempty"`
}

type deadLetter struct {
	ID       string    `json:"id"`
	Name     string    `json:"name"`
	Added    time.Time `json:"added"`
	Died     time.Time `json:"died"`
	Attempts int       `json:"attempts"`
	Error    string    `json:"error"`

	Unreadable bool `json:"unreadable,omitempty"`

	// Only show has these.
	Step       string          `json:"step,omitempty"`
	Args       json.RawMessage `json:"args,omitempty"`
	Checkpoint json.RawMessage `json:"checkpoint,omitempty"`
}

func deadLetterOf(i job.Info) deadLetter {
	return deadLetter{ID: i.ID, Name: i.Name, Added: i.Added.UTC(), Died: i.Due.UTC(), Attempts: i.Attempts, Error: i.Error, Unreadable: i.Unreadable}
}

func (a *app) deadListCommand() *cobra.Command {
	var opts job.ListOptions
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List dead letters, oldest first",
		Example: "  weir dead list --store jobs.db\n  weir dead list --store valkey://localhost:6379 --name sync",
		Args:    arguments(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if opts.Max < 1 {
				return wrongCall("--max is %d; it must be at least 1", opts.Max)
			}
			return a.withJobs(func(q *job.Queue) error {
				page, next, err := q.DeadLetters(cmd.Context(), &opts)
				if errors.Is(err, policy.ErrInvalid) {
					return wrongCall("--after: %s", strings.TrimPrefix(err.Error(), "weir: "))
				}
				if err != nil {
					return err
				}
				list := deadList{Letters: make([]deadLetter, len(page)), Next: next}
				for i, info := range page {
					list.Letters[i] = deadLetterOf(info)
				}
				return a.print(list, list.write)
			})
		},
	}
	cmd.Flags().StringVar(&opts.Name, "name", "", "only the jobs of this `NAME`")
	cmd.Flags().IntVar(&opts.Max, "max", 100, "list at most `N`")
	cmd.Flags().StringVar(&opts.After, "after", "", "go on from the `CURSOR` that the page before printed")
	return cmd
}

func (l deadList) write(w io.Writer) {
	if len(l.Letters) == 0 {
		fmt.Fprintln(w, "There are no dead letters.")
		return
	}
	fmt.Fprintln(w, "ID\tDIED\tATTEMPTS\tERROR")
	for _, d := range l.Letters {
		line, _, _ := strings.Cut(d.Error, "\n")
		short := fmt.Sprintf("%.100s", line)
		if short != d.Error {
			short += "…"
		}
		fmt.Fprintf(w, "%s\t%s\t%d\t%s\n", safe(d.ID), d.Died.Format(time.RFC3339), d.Attempts, safe(short))
	}
	if l.Next != "" {
		fmt.Fprintf(w, "\nThere are more. To go on, add --after %s\n", l.Next)
	}
}

func (a *app) deadShowCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "show ID",
		Short:             "Show a dead letter with its arguments, checkpoint and whole error",
		Example:           "  weir dead show --store jobs.db sync:42",
		Args:              arguments("ID"),
		ValidArgsFunction: a.completeDeadIDs,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withJobs(func(q *job.Queue) error {
				info, err := q.Get(cmd.Context(), args[0])
				if err != nil {
					return err
				}
				if info.State != store.JobDead {
					return fmt.Errorf("%w: %.200q is %v", job.ErrNotDead, info.ID, info.State)
				}
				d := deadLetterOf(info)
				d.Step, d.Args, d.Checkpoint = info.Step, asJSON(info.Args), asJSON(info.Checkpoint)
				return a.print(d, d.write)
			})
		},
	}
}

// asJSON quotes what another program stored as something else, so that it can
// still be seen.
func asJSON(raw []byte) json.RawMessage {
	if len(raw) > 0 && !json.Valid(raw) {
		raw, _ = json.Marshal(string(raw)) // a string always marshals
	}
	return raw
}

func (d deadLetter) write(w io.Writer) {
	fmt.Fprintf(w, "ID\t%s\nName\t%s\n", safe(d.ID), safe(d.Name))
	fmt.Fprintf(w, "Added\t%s\nDied\t%s\nAttempts\t%d\n", d.Added.Format(time.RFC3339), d.Died.Format(time.RFC3339), d.Attempts)
	if d.Step != "" {
		fmt.Fprintf(w, "Step\t%s\n", safe(d.Step))
	}
	// Each stored line is indented, so that none can pass for a heading.
	section := func(title, text string) {
		if text != "" {
			fmt.Fprintf(w, "\n%s\n", title)
		}
		for line := range strings.Lines(text) {
			fmt.Fprintf(w, "  %s\n", safe(strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "    ")))
		}
	}
	section("Error", d.Error)
	section("Arguments", indented(d.Args))
	section("Checkpoint", indented(d.Checkpoint))
}

func indented(raw json.RawMessage) string {
	var b bytes.Buffer
	if json.Indent(&b, raw, "", "  ") != nil {
		return string(raw)
	}
	return b.String()
}
