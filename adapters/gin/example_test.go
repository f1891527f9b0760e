package weirgin_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/gin-gonic/gin"

	weirgin "github.com/weirkit/weir/adapters/gin"
	"github.com/weirkit/weir/middleware"
)

func ExamplePerIP() {
	gin.SetMode(gin.ReleaseMode)
	router := gin.New()
	router.Use(weirgin.PerIP(20, time.Minute))
	router.GET("/", func(*gin.Context) {})

	w := httptest.NewRecorder()
	router.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	fmt.Println(w.Code, w.Header().Get("RateLimit"))
	// Output: 200 "per-ip";r=19;t=3;a=19;w=3
}

func ExampleMiddlewareWith() {
	gin.SetMode(gin.ReleaseMode)
	router, guard := gin.New(), middleware.PerIP(1, time.Hour)
	router.Use(weirgin.MiddlewareWith(guard, &weirgin.Options{
		Skip: func(c *gin.Context) bool { return c.FullPath() == "/health" },
		OnRefusal: func(c *gin.Context, refusal *middleware.Refusal) {
			c.JSON(refusal.Status, gin.H{"error": refusal.Detail})
		},
	}))
	router.GET("/", func(c *gin.Context) { c.String(http.StatusOK, "hello") })

	for range 2 {
		w := httptest.NewRecorder()
		router.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
		fmt.Println(w.Code, w.Body)
	}
	// Output:
	// 200 hello
	// 429 {"error":"the request is over the limit \"per-ip\""}
}
