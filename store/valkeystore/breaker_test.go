package valkeystore

import (
	"errors"
	"testing"
	"time"
)

func TestBreakerOpensOnlyForACallThatBeganAfterTheFirstFailure(t *testing.T) {
	const timeout = time.Second
	var b breaker
	silence := errors.New("no answer")
	want := func(what string, now time.Duration, cause error) {
		t.Helper()
		if err := b.check(now, timeout); !errors.Is(err, cause) {
			t.Errorf("%s: got %v, want %v", what, err, cause)
		}
	}
	for range 100 {
		b.failed(0, timeout, silence)
	}
	want("after one stall", timeout, nil)
	b.failed(timeout, 2*timeout, silence)
	want("after a second round", 2*timeout+coolDown-1, silence)
	want("the probe", 2*timeout+coolDown, nil)
	want("beside the probe", 2*timeout+coolDown, silence)
	b.answered()
	for i := range time.Duration(failuresToOpen) {
		want("after an answer", (3+i)*timeout, nil)
		b.failed((3+i)*timeout, (4+i)*timeout, silence)
	}
	want("after three in turn", 6*timeout, silence)
}
