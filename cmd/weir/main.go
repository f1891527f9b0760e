// Command weir is the operator's side of a rate limit. It checks a limits file,
// shows and clears a key's usage, replays traffic against limits, handles dead
// letters and audits crontabs. docs/cli.md is its manual.
//
// It exits with 0 for success, 1 for findings or a failure, and 2 for a wrong
// call.
package main

import (
	"context"
	"os"
	_ "time/tzdata" // limits name zones, and a container may have no database of them
)

func main() {
	a := &app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr, getenv: os.Getenv}
	os.Exit(a.run(context.Background(), os.Args[1:]))
}
