package paginate_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/weirkit/weir/transport/paginate"
)

// version1 returns, for each of the listings, the point after its first page as
// version 1 stores it. The file must never be regenerated.
func version1(t testing.TB) map[string]paginate.ResumePoint {
	t.Helper()
	data, err := os.ReadFile("testdata/resume-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	var points map[string]paginate.ResumePoint
	if err := json.Unmarshal(data, &points); err != nil || len(points) == 0 {
		t.Fatalf("%d points, %v", len(points), err)
	}
	return points
}

func TestVersion1PointsStillResume(t *testing.T) {
	for name, point := range version1(t) {
		t.Run(name, func(t *testing.T) {
			c := scripted{"/a?api_key=new&q=x", "", byNext(), nil}
			rest := map[string][]exchange{
				"done":      nil,
				"reference": {{want: "/a?q=x&api_key=new&p=2", body: `{"d":[3]}`}},
				"delivered": {{want: "/a?api_key=new&q=x", body: `{"d":[1],"next":"b"}`}, {want: "/b?api_key=new", body: `{"d":[3]}`}},
			}
			exchanges, special := rest[name]
			if !special {
				c = listings()[name]
				if exchanges = c.exchanges[1:]; c.exchanges[0].status == http.StatusMovedPermanently {
					exchanges = exchanges[1:]
				}
			}
			c.config.Resume = point
			pages, failure := collect(t, paginate.Pages(t.Context(), script(t, exchanges...), request(t, c.target, c.body), c.config))
			if failure != nil || point.Done() != (name == "done") || !point.Done() && pages[0].Number != 2 {
				t.Errorf("got %v, %v", pages, failure)
			}
		})
	}
}

func TestAPointFromAnotherListingIsRefused(t *testing.T) {
	const target, body = "/a?since=1&key=k", `{"f":{"x":[1, 2]},"secret":"s"}`
	p, n := paginate.Query("p"), paginate.Query("n")
	config := paginate.Config{Scheme: paginate.PageNumber(p, 1), Size: 5, SizeParam: n, MaxPages: 1}
	client := inProcess(func(w http.ResponseWriter, r *http.Request) { fmt.Fprintf(w, "[%s]", r.URL.Query().Get("p")) })
	config.Resume = wantFailure(t, paginate.Items[int](t.Context(), client, request(t, target, body), config), paginate.ErrTooManyPages, "", 1).Resume

	resized, byOffset := config, config
	resized.Size, byOffset.Scheme = 6, paginate.Offset(p, 1)
	for name, c := range map[string]scripted{
		"host":   {target: "https://other.test" + target, body: body, config: config},
		"path":   {target: "/b?since=1&key=k", body: body, config: config},
		"filter": {target: "/a?since=2&key=k", body: body, config: config},
		"body":   {target: target, body: `{"f":{"x":[1]},"secret":"s"}`, config: config},
		"size":   {target: target, body: body, config: resized},
		"scheme": {target: target, body: body, config: byOffset},
	} {
		failure := wantFailure(t, paginate.Items[int](t.Context(), script(t), request(t, c.target, c.body), c.config), paginate.ErrOtherListing, "")
		if failure.Resume != config.Resume {
			t.Errorf("%s: the point was not handed back", name)
		}
	}
	same := request(t, "https://api.test:8443/a?key=new&since=1", `{"secret":"new", "f":{"x":[1,2]}}`)
	_ = wantFailure(t, paginate.Items[int](t.Context(), client, same, config), paginate.ErrTooManyPages, "", 2)
}

func TestDamagedTextIsNeverTakenForAPoint(t *testing.T) {
	good := version1(t)["reference"]
	text, point := good.String(), good
	for i := 1; i < len(text); i++ {
		for _, bad := range []string{text[:i], text[:i] + string(text[i]^1) + text[i+1:]} {
			if err := point.UnmarshalText([]byte(bad)); err == nil || point != good {
				t.Fatalf("%q was read as %v, %v", bad, point, err)
			}
		}
	}
	if err := point.UnmarshalText([]byte("weirpage2.e30.0")); err == nil || !strings.Contains(err.Error(), "later release") {
		t.Errorf("a later version: %v", err)
	}
	var edited paginate.ResumePoint
	if err := edited.UnmarshalText([]byte("\ufeff " + text + "\r\n")); err != nil || edited != good {
		t.Errorf("as an editor saves it: %v", err)
	}
}

func FuzzResumePoint(f *testing.F) {
	for _, point := range version1(f) {
		inside, _ := base64.RawURLEncoding.DecodeString(strings.Split(point.String(), ".")[1])
		f.Add([]byte(point.String()))
		f.Add(inside)
	}
	cases := listings()
	cases["reference"] = scripted{target: "/a?api_key=new&q=x", config: byNext()}
	f.Fuzz(func(t *testing.T, data []byte) {
		// The checksum would keep the fuzzer out, so also try the data as the content.
		wrapped := fmt.Sprintf("weirpage1.%s.%08x", base64.RawURLEncoding.EncodeToString(data), crc32.ChecksumIEEE(data))
		for _, text := range []string{string(data), wrapped} {
			var point, again paginate.ResumePoint
			if point.UnmarshalText([]byte(text)) != nil {
				continue
			}
			if err := again.UnmarshalText([]byte(point.String())); err != nil || again != point {
				t.Fatalf("%q came back as %q, %v", point, again, err)
			}
			client := inProcess(func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Scheme != "https" || r.URL.Host != "api.test" {
					t.Fatalf("a resume point led to %s", r.URL)
				}
				fmt.Fprint(w, "[1]")
			})
			for _, c := range cases {
				c.config.Resume = point
				_, _ = collect(t, paginate.Pages(t.Context(), client, request(t, c.target, c.body), c.config))
			}
		}
	})
}

// FuzzPage feeds every scheme an arbitrary response.
func FuzzPage(f *testing.F) {
	cases := listings()
	for _, c := range cases {
		f.Add(c.exchanges[0].body, strings.TrimPrefix(c.exchanges[0].header, "Link: "))
	}
	f.Fuzz(func(t *testing.T, body, link string) {
		for name, c := range cases {
			var asked []string
			client := inProcess(func(w http.ResponseWriter, r *http.Request) {
				if !strings.EqualFold(r.URL.Host, "api.test") {
					t.Fatalf("%s: a page led to %s", name, r.URL)
				}
				asked = append(asked, r.URL.Path+"?"+r.URL.Query().Encode())
				w.Header().Set("Link", link)
				fmt.Fprint(w, body)
			})
			c.config.MaxPages = 2
			pages, failure := collect(t, paginate.Pages(t.Context(), client, request(t, c.target, c.body), c.config))
			if failure == nil && !pages[len(pages)-1].Next.Done() {
				t.Fatalf("%s: ended silently after %q", name, asked)
			}
			for _, page := range pages {
				if err := new(paginate.ResumePoint).UnmarshalText([]byte(page.Next.String())); err != nil {
					t.Fatalf("%s: %v", name, err)
				}
			}
		}
	})
}
