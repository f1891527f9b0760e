package nethttp

import (
	"bufio"
	"io"
	"net"
	"net/http"
)

// A statusWriter notes the status that the client gets. It has the optional
// methods as well as Unwrap, because much code asserts them directly.
type statusWriter struct {
	http.ResponseWriter
	status int
}

// commit keeps the first final status, as the server does.
func (w *statusWriter) commit(status int) {
	if w.status == 0 && (status >= http.StatusOK || status == http.StatusSwitchingProtocols) {
		w.status = status
	}
}

func (w *statusWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *statusWriter) WriteHeader(status int) {
	w.commit(status)
	w.ResponseWriter.WriteHeader(status)
}

func (w *statusWriter) Write(p []byte) (int, error) {
	w.commit(http.StatusOK)
	return w.ResponseWriter.Write(p)
}

// ReadFrom keeps the server's way of sending a file without copying it.
func (w *statusWriter) ReadFrom(r io.Reader) (int64, error) {
	n, err := io.Copy(w.ResponseWriter, r)
	if n > 0 {
		w.commit(http.StatusOK)
	}
	return n, err
}

func (w *statusWriter) Flush() { _ = w.FlushError() }

func (w *statusWriter) FlushError() error {
	w.commit(http.StatusOK)
	return http.NewResponseController(w.ResponseWriter).Flush()
}

func (w *statusWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err == nil {
		w.commit(http.StatusSwitchingProtocols)
	}
	return conn, buffered, err
}

// CloseNotify is for a gin engine inside this middleware, whose Stream panics
// without it.
func (w *statusWriter) CloseNotify() <-chan bool {
	if notifier, ok := w.ResponseWriter.(interface{ CloseNotify() <-chan bool }); ok {
		return notifier.CloseNotify()
	}
	return nil
}
