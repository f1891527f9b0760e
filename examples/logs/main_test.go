package main

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"
)

func TestTheLeakyBucketKeepsEveryWarningThoughItemsAreRefused(t *testing.T) {
	// This Elasticsearch is too small for the drain, so that items must be retried.
	// The spike is one request, so that a slow machine cannot spread it out.
	r, err := measure(t.Context(), newLeakyBucket, 1000, []phase{{500_000, 10 * time.Millisecond}})
	if err != nil {
		t.Fatal(err)
	}
	var text strings.Builder
	r.print(&text, "Leaky bucket")
	for _, level := range []slog.Level{slog.LevelError, slog.LevelWarn} {
		if row := fmt.Sprintf("%-6s %6d %6[2]d      0\n", level, r.sent[level]); r.sent[level] == 0 || !strings.Contains(text.String(), row) {
			t.Errorf("want the row %q in\n%s", row, &text)
		}
	}
	if r.indexed[slog.LevelDebug] >= r.sent[slog.LevelDebug] {
		t.Errorf("nothing was shed:\n%s", &text)
	}
}

func TestTheTokenBucketShedsErrorsAndOverloadsElasticsearch(t *testing.T) {
	r, err := measure(t.Context(), newTokenBucket, 500, []phase{{200_000, 20 * time.Millisecond}})
	if err != nil {
		t.Fatal(err)
	}
	var text strings.Builder
	r.print(&text, "Token bucket")
	if r.indexed[slog.LevelError] >= r.sent[slog.LevelError] || !strings.Contains(text.String(), "#xxx") {
		t.Errorf("got\n%s", &text)
	}
}
