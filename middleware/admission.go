package middleware

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/weirkit/weir"
)

// An Admission is a request that a guard has let through. It is for adapters:
// handlers use [Decision] and [Charged].
type Admission struct {
	// All that the handler or the response can keep is here, in one allocation. It
	// is never reused once it is a context, which may outlive its request.
	request  http.Request
	parent   context.Context
	decision weir.Decision
	fields   [2]string // backs the values of the quota headers

	view      Request
	original  *http.Request // nil if the handler gets it, and no copy
	guard     *Guard
	stopWatch func() bool

	applied    ruleSet // the rules that have a charge
	enforced   ruleSet // those of them that are not shadows
	leased     bool
	idempotent bool
}

func newAdmission(g *Guard, r *http.Request, f Framework) *Admission {
	if g.spare != nil {
		a := g.spare.Get().(*Admission)
		a.parent, a.view.Request, a.view.framework = r.Context(), r, f
		return a
	}
	a := new(Admission)
	a.parent, a.original, a.guard = r.Context(), r, g
	ctx := a.parent
	if !g.config.NoContext {
		ctx = (*admissionContext)(a)
	}
	a.request = *r.WithContext(ctx)
	a.view.Request, a.view.framework = &a.request, f
	if g.readsBody && r.Body != nil && r.Body != http.NoBody {
		a.view.body = &replayBody{source: r.Body, limit: g.config.MaxBody}
	}
	return a
}

// recycle offers a for reuse. One with leases is not, as its watch may still run.
func (a *Admission) recycle() {
	if a.guard.spare != nil && !a.leased {
		a.parent, a.view.Request, a.applied, a.enforced = nil, nil, 0, 0
		a.guard.spare.Put(a)
	}
}

// Request returns the request for the handler, with its body whole and the
// decision in its context.
func (a *Admission) Request() *http.Request { return a.view.Request }

// NeedsStatus reports whether [Admission.Report] could do anything. If not, an
// adapter need not watch the response.
func (a *Admission) NeedsStatus() bool { return a.guard.config.RefundIf != nil && a.applied != 0 }

// Report gives the status of a handler that returned, and refunds the request
// if [Config.RefundIf] says so, whether or not the client is still there. It may
// come before or after [Admission.Release]. If the store fails, the charge stays
// and the limiter's observer is told.
func (a *Admission) Report(status int) {
	if !a.NeedsStatus() || !a.guard.config.RefundIf(status) {
		return
	}
	costs, kept := make([]int64, a.decision.Len()), 0
	for i, rule := range a.guard.members(a.applied) {
		if rule.NoRefund {
			costs[i], kept = a.decision.Usage(i).Cost, kept+1
		}
	}
	if kept == 0 {
		_ = a.guard.limiter.Refund(a.parent, a.decision.Receipt())
	} else if kept < len(costs) {
		_ = a.guard.limiter.Settle(a.parent, a.decision.Receipt(), costs...)
	}
}

// Release frees the request's places on concurrency limits. Call it once, and
// defer it, so that a panic frees them too.
func (a *Admission) Release() {
	if a.leased && a.stopWatch() {
		a.releaseLeases()
	}
	if a.original == nil {
		a.recycle()
		return
	}
	// The handler had a copy of the request. On the original, the server looks for
	// uploaded files to remove, and outer middleware for the route.
	if form := a.request.MultipartForm; form != a.original.MultipartForm && form != nil {
		a.original.MultipartForm = form
	}
	if a.request.Pattern != a.original.Pattern {
		a.original.Pattern = a.request.Pattern
	}
}

// releaseOnHangUp frees the places as soon as the client has gone. A deadline is
// no hang-up: those places are freed when the handler returns.
func (a *Admission) releaseOnHangUp() {
	stop := context.AfterFunc(a.parent, func() {
		if errors.Is(a.parent.Err(), context.Canceled) {
			a.releaseLeases()
		}
	})
	a.stopWatch = func() bool { return stop() || !errors.Is(a.parent.Err(), context.Canceled) }
}

// releaseLeases ignores a failure, after which the leases lapse by themselves.
func (a *Admission) releaseLeases() { _ = a.guard.limiter.Release(a.parent, a.decision.Receipt()) }

// Decision returns the decision of the nearest guard that charged the request
// with this context. On gin that is c.Request.Context(), and on echo
// c.Request().Context(). It reports false if the request was exempt or no rule
// applied.
//
// The decision has a [weir.Usage] for each rule that applied, in order. A
// handler that learns the actual costs can settle its receipt.
func Decision(ctx context.Context) (weir.Decision, bool) {
	for a := admissionIn(ctx); a != nil; a = admissionIn(a.parent) {
		if a.enforced != 0 {
			return a.decision, true
		}
	}
	return weir.Decision{}, false
}

// Charged returns what the request with this context cost on the named limit: for
// a [JSONAmount], the amount in minor units. It reports false if no enforced rule
// with that limit applied.
func Charged(ctx context.Context, limit string) (cost int64, ok bool) {
	for a := admissionIn(ctx); a != nil; a = admissionIn(a.parent) {
		for i := range a.decision.Len() {
			if u := a.decision.Usage(i); u.Limit.Name() == limit && !u.Limit.IsShadow() {
				return u.Cost, true
			}
		}
	}
	return 0, false
}

type admissionKey struct{}

func admissionIn(ctx context.Context) *Admission {
	a, _ := ctx.Value(admissionKey{}).(*Admission)
	return a
}

// admissionContext is an Admission as the handler's context.
type admissionContext Admission

func (c *admissionContext) Deadline() (time.Time, bool) { return c.parent.Deadline() }
func (c *admissionContext) Done() <-chan struct{}       { return c.parent.Done() }
func (c *admissionContext) Err() error                  { return c.parent.Err() }

// String keeps fmt from printing the fields, which hold keys.
func (c *admissionContext) String() string { return "middleware.Admission" }

func (c *admissionContext) Value(key any) any {
	if key == (admissionKey{}) {
		return (*Admission)(c)
	}
	return c.parent.Value(key)
}
