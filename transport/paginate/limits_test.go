package paginate_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/weirkit/weir/transport/paginate"
)

// filler is an endless body that counts what is read from it.
type filler struct{ read int }

func (f *filler) Read(p []byte) (int, error) {
	f.read += len(p)
	return len(p), nil
}

func TestAPageMayHave64MiBAndNoMore(t *testing.T) {
	const most = 64 << 20
	for name, c := range map[string]struct {
		size, declared int64
		read           int
		want           error
	}{
		"at the limit":     {most, most, most, nil},
		"endless":          {1 << 50, -1, most + 1, paginate.ErrPageTooLarge},
		"declared too big": {1 << 50, 1 << 50, 0, paginate.ErrPageTooLarge},
	} {
		var body filler
		client := &http.Client{Transport: roundTripFunc(func(r *http.Request) (*http.Response, error) {
			if r.URL.Path == "/a" {
				return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Link": {"<b>; rel=next"}}, Body: http.NoBody}, nil
			}
			return &http.Response{StatusCode: http.StatusOK, ContentLength: c.declared, Body: io.NopCloser(io.LimitReader(&body, c.size))}, nil
		})}
		pages, failure := collect(t, paginate.Pages(t.Context(), client, request(t, "/a", ""), paginate.Config{Scheme: paginate.Link(), Raw: true}))
		switch {
		case body.read != c.read:
			t.Errorf("%s: read %d bytes; want %d", name, body.read, c.read)
		case c.want == nil && (failure != nil || len(pages[1].Body) != most):
			t.Errorf("%s: %v", name, failure)
		case c.want != nil && (failure == nil || !errors.Is(failure, c.want) || failure.Resume != pages[0].Next):
			t.Errorf("%s: %v; want %v, resuming after the first page", name, failure, c.want)
		}
	}
}

// numbered serves pages 1 to last by Link, with the given items after each page's number.
func numbered(last int, more string) *http.Client {
	return inProcess(func(w http.ResponseWriter, r *http.Request) {
		n, _ := strconv.Atoi(r.URL.RawQuery)
		if n < last {
			w.Header().Set("Link", fmt.Sprintf("<?%d>; rel=next", n+1))
		}
		fmt.Fprintf(w, "[%d%s]", n, more)
	})
}

func TestThePageCapIsAnErrorOnlyIfMoreFollow(t *testing.T) {
	config := paginate.Config{Scheme: paginate.Link(), MaxPages: 3}
	wantItems(t, paginate.Items[int](t.Context(), numbered(3, ""), request(t, "/?1", ""), config), 1, 2, 3)
	config.Resume = wantFailure(t, paginate.Items[int](t.Context(), numbered(5, ""), request(t, "/?1", ""), config), paginate.ErrTooManyPages, "MaxPages is 3", 1, 2, 3).Resume
	pages, failure := collect(t, paginate.Pages(t.Context(), numbered(5, ""), request(t, "/?1", ""), config))
	if failure != nil || len(pages) != 2 || pages[0].Number != 4 {
		t.Errorf("got %v, %v; want pages 4 and 5", pages, failure)
	}
}

func TestOnlyOnePageIsHeld(t *testing.T) {
	heap := func() int64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int64(m.HeapAlloc)
	}
	client := numbered(64, `,"`+strings.Repeat("x", 128<<10)+`"`)
	before := heap()
	for page, err := range paginate.Pages(t.Context(), client, request(t, "/?1", ""), paginate.Config{Scheme: paginate.Link()}) {
		if err != nil {
			t.Fatal(err)
		}
		if page.Next.Done() {
			if grew := heap() - before; grew > 2<<20 {
				t.Errorf("%d bytes are held after 8 MiB of pages", grew)
			}
		}
	}
}

func BenchmarkItems(b *testing.B) {
	type contact struct {
		ID          int64
		Name, Email string
	}
	const row = `{"id":123456,"name":"Contact 123456","email":"contact123456@example.com"}`
	body := `{"data":[` + strings.Repeat(row+",", 99) + row + `],"next":"?%d"}`
	pages := 0
	client := inProcess(func(w http.ResponseWriter, _ *http.Request) {
		pages++
		fmt.Fprintf(w, body, pages)
	})
	config := paginate.Config{Scheme: paginate.NextURL("next"), Items: "data", Stop: func(p *paginate.Page) bool { return p.Number == 100 }}
	b.ReportAllocs()
	for b.Loop() {
		for _, err := range paginate.Items[contact](b.Context(), client, request(b, "/a", ""), config) {
			if err != nil {
				b.Fatal(err)
			}
		}
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(100*pages), "ns/item")
}
