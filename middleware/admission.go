package middleware

import (
	"context"
	"errors"
	"net/http"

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
	fields   quotaFields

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
// come before or after [Admission.Release]. A refund that the store fails is
// repeated in the background.
func (a *Admission) Report(status int) {
	if a.NeedsStatus() && a.guard.config.RefundIf(status) {
		a.refund()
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
