// Bank is a small bank behind weir's guards, on net/http, gin or echo.
//
//	go run ./examples/bank -tour
//	go run ./examples/bank -framework gin -valkey localhost:6379 -limits examples/bank/limits.yaml
//	curl -i localhost:8080/eft -H 'Authorization: Bearer ada' --json '{"to":"TR33","amount":"250.00"}'
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/weirkit/weir"
	"github.com/weirkit/weir/policy/file"
	"github.com/weirkit/weir/store"
	"github.com/weirkit/weir/store/memstore"
	"github.com/weirkit/weir/store/valkeystore"
)

type settings struct {
	addr, framework, valkey, limits, debug string
	tour, unguarded                        bool
}

// instruments are where telemetry meets the bank and its tour.
type instruments struct {
	observer weir.Observer                             // of the limiters; may be nil
	server   func(http.Handler) http.Handler           // wraps the bank's handler
	client   func(http.RoundTripper) http.RoundTripper // wraps the tour's connections, beneath weir's transport
}

func noInstruments() instruments {
	return instruments{
		server: func(h http.Handler) http.Handler { return h },
		client: func(base http.RoundTripper) http.RoundTripper { return base },
	}
}

func main() {
	var s settings
	flag.StringVar(&s.addr, "addr", "127.0.0.1:8080", "listen on this `address`; port 0 picks a free one")
	flag.StringVar(&s.framework, "framework", "nethttp", "serve with this `router`: nethttp, gin or echo")
	flag.StringVar(&s.valkey, "valkey", "", "count on the Valkey at this `URL`, so that replicas share the limits (default: in memory)")
	flag.StringVar(&s.limits, "limits", "", "read the limits from this `file`, and follow its changes (default: those of limits.yaml)")
	flag.StringVar(&s.debug, "debug", "", "report the live heap and the goroutines as JSON on this `address`; keep it private")
	flag.BoolVar(&s.tour, "tour", false, "start a bank on a free port, show what its limits do, and exit")
	flag.BoolVar(&s.unguarded, "unguarded", false, "leave out the guards, to measure what they cost")
	flag.Parse()
	if flag.NArg() > 0 || s.tour && (s.valkey != "" || s.limits != "" || s.unguarded) {
		fmt.Fprintln(os.Stderr, "bank: there are no arguments but flags, and -tour goes only with -framework")
		flag.Usage()
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	in, flush, err := telemetry(ctx)
	if err == nil {
		err = run(ctx, s, in, os.Stdout)
		flush()
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bank:", err)
		os.Exit(1)
	}
}

// run serves until ctx ends, or gives the tour.
func run(ctx context.Context, s settings, in instruments, out io.Writer) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	current, err := defaultLimits()
	if err != nil {
		return err
	}
	if s.debug != "" {
		stop, err := serveDebug(s.debug, out)
		if err != nil {
			return err
		}
		defer stop()
	}
	if s.tour {
		return runTour(ctx, s.framework, current, in, out)
	}
	if s.limits != "" {
		f, err := file.Open(s.limits)
		if err != nil {
			return err
		}
		if current, err = limitsOf(f); err != nil {
			return err
		}
		go f.Watch(ctx, nil)
	}
	var st store.Store = memstore.New(nil)
	if s.valkey != "" {
		shared, err := valkeystore.Open(s.valkey, nil)
		if err != nil {
			return err
		}
		defer shared.Close()
		st = shared
	}

	server, err := start(s, st, current, in)
	if err != nil {
		return err
	}
	fmt.Fprintln(out, "listening on", server.url)
	select {
	case <-ctx.Done():
		return server.stop()
	case err := <-server.ended:
		return err
	}
}

type server struct {
	url   string
	http  *http.Server
	ended chan error
}

func start(s settings, st store.Store, l limits, in instruments) (*server, error) {
	b := &bank{limiter: weir.New(st, &weir.Options{Observer: in.observer}), limits: l}
	routes, err := b.routes()
	if err != nil {
		return nil, err
	}
	if s.unguarded {
		for i := range routes {
			routes[i].guard = nil
		}
	}
	handler, err := mount(s.framework, routes)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", s.addr)
	if err != nil {
		return nil, err
	}
	started := &server{
		url:   "http://" + listener.Addr().String(),
		http:  &http.Server{Handler: in.server(handler), ReadTimeout: 30 * time.Second},
		ended: make(chan error, 1),
	}
	go func() { started.ended <- started.http.Serve(listener) }()
	return started, nil
}

// stop gives the requests in flight a few seconds to finish.
func (s *server) stop() error {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	err := s.http.Shutdown(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		err = s.http.Close()
	}
	<-s.ended
	return err
}
