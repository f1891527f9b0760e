package adapters_test

import (
	"context"
	"net/http"
	"testing"

	"github.com/gin-gonic/gin"

	weirgin "github.com/weirkit/weir/adapters/gin"
	"github.com/weirkit/weir/middleware"
)

func TestGinsOwnContextHasTheDecision(t *testing.T) {
	s, g := newSite(t, nil), gin.New()
	s.http = g
	handler := func(c *gin.Context) {
		derived := context.WithValue(c, customerKey{}, "ada")
		_, decided := middleware.Decision(c)
		_, stray := middleware.Charged(c, "other")
		cost, _ := middleware.Charged(derived, "monthly")
		c.String(http.StatusOK, "%v %v %d", decided, stray, cost)
	}
	// This makes gin's context an ancestor of its own request's.
	loop := func(c *gin.Context) { c.Request = c.Request.WithContext(context.WithValue(c, customerKey{}, "ada")) }
	g.POST("/", weirgin.Middleware(s.byHeader()), handler)
	g.POST("/loop", loop, weirgin.Middleware(s.byHeader()), handler)
	g.POST("/open", handler)
	for path, want := range map[string]string{"/": "true false 1000", "/loop": "true false 1000", "/open": "false false 0"} {
		s.do(request("POST", path, ten, "Idempotency-Key", path)).want(200, want)
	}
	if _, ok := middleware.Decision(new(gin.Context)); ok {
		t.Error("a context with no request has a decision")
	}
}
