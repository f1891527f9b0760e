package paginate_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"github.com/weirkit/weir/transport/paginate"
)

type scripted struct {
	target, body string
	config       paginate.Config
	exchanges    []exchange
}

// listings each hold the items 1, 2 and 3.
func listings() map[string]scripted {
	query, body := paginate.Query, paginate.Body
	return map[string]scripted{
		"link": {"/v1/a?q=x", "", paginate.Config{Scheme: paginate.Link(), Size: 50, SizeParam: query("n")}, []exchange{
			{want: "/v1/a?q=x&n=50", body: "[1]", header: `Link: </z>; rel="last", <https://API.test:443/v1/a?ids=1,2;3&n=1>; rel="prefetch next"`},
			{want: "/v1/a?ids=1,2;3&n=1", body: "[]", header: "Link: </z>; rel=prev\nLink: <../v2/b%2Fc>; rel=next"},
			{want: "/v2/b%2Fc", status: 204, header: "Link: <?p=4#top>; rel=next"},
			{want: "/v2/b%2Fc?p=4", body: "\ufeff[2,3]\r\n", header: "Link: </v1/a>; rel=first"},
		}},
		"link after a redirect": {"/old", "", paginate.Config{Scheme: paginate.Link()}, []exchange{
			{want: "/old", status: 301, header: "Location: /new/a"},
			{want: "/new/a", body: "[1,2]", header: "Link: <b>; rel=next"},
			{want: "/new/b", body: "[3]"},
		}},
		"link that leaves out the key": {"/a?api_key=k1", "", paginate.Config{Scheme: paginate.Link()}, []exchange{
			{want: "/a?api_key=k1", body: "[1,2]", header: "Link: </a?p=2>; rel=next"},
			{want: "/a?p=2&api_key=k1", body: "[3]"},
		}},
		"next-page": {"/a", "", paginate.Config{Scheme: paginate.NextURL("links.next-page"), Items: "data"}, []exchange{
			{want: "/a", body: `{"data":[1],"links":{"next-page":"\/a?p=2\u0026x=1"}}`},
			{want: "/a?p=2&x=1", body: `{"data":null,"errors":[],"links":{"next-page":"?p=3"}}`},
			{want: "/a?p=3", body: `{"data":[2,3],"links":{"next-page":null}}`},
		}},
		"OData": {"/a", "", paginate.Config{Scheme: paginate.NextURL("@odata.nextLink"), Items: "value", Size: 2, SizeParam: query("$top")}, []exchange{
			{want: "/a?$top=2", body: `{"value":[1,2],"@odata.nextLink":"https://api.test/a?$filter=a eq 'é'&$skiptoken=X"}`},
			{want: "/a?$filter=a%20eq%20'%C3%A9'&$skiptoken=X", body: `{"value":[3]}`},
		}},
		"large integer cursor": {"/a?z=1;2&b=%7e", "", paginate.Config{Scheme: paginate.Cursor(query("c"), "next"), Items: "ids"}, []exchange{
			{want: "/a?z=1;2&b=%7e", body: `{"ids":[1],"next":9007199254740993}`},
			{want: "/a?z=1;2&b=%7e&c=9007199254740993", body: `{"ids":[],"next":"a+b/c=="}`},
			{want: "/a?z=1;2&b=%7e&c=a%2Bb%2Fc%3D%3D", body: `{"ids":[2,3],"next":0}`},
		}},
		"empty arrays left out": {"/a", "", paginate.Config{Scheme: paginate.Cursor(query("pageToken"), "next"), Items: "items", OmitsEmpty: true}, []exchange{
			{want: "/a", body: `{"next":"t"}`},
			{want: "/a?pageToken=t", body: `{"items":[1,2,3],"next":"u"}`},
			{want: "/a?pageToken=u", body: `{}`},
		}},
		"cursor in headers": {"/a", "", paginate.Config{Scheme: paginate.HeaderCursor(paginate.Header("x-cursor"), "x-next")}, []exchange{
			{want: "/a", body: "[1,2]", header: `X-Next: {"t":"<1>"}`},
			{want: `/a {"t":"<1>"}`, body: "[3]"},
		}},
		"GraphQL": {"/g", `{"query":"{a}","variables":{"id":12345678901234567891}}`, paginate.Config{
			Scheme: paginate.Cursor(body("variables.after"), "data.a.info.end"), Items: "data.a.nodes", HasMore: "data.a.info.more",
			Size: 2, SizeParam: body("variables.first"),
		}, []exchange{
			{want: `/g {"query":"{a}","variables":{"first":2,"id":12345678901234567891}}`, body: `{"data":{"a":{"nodes":[1,2],"info":{"end":"Yg==","more":true}}}}`},
			{want: `/g {"query":"{a}","variables":{"after":"Yg==","first":2,"id":12345678901234567891}}`, body: `{"data":{"a":{"nodes":[3],"info":{"end":"Yw==","more":false}}}}`},
		}},
		"array as a cursor": {"/s", `{"v":null}`, paginate.Config{Scheme: paginate.Cursor(body("v.after"), "0.sort"), Items: "0.hits"}, []exchange{
			{want: `/s {"v":null}`, body: `[{"hits":[1,2],"sort":[18446744073709551617, "x"]}]`},
			{want: `/s {"v":{"after":[18446744073709551617,"x"]}}`, body: `[{"hits":[3],"sort":[ ]}]`},
		}},
		"last id with a flag": {"/a", "", paginate.Config{Scheme: paginate.LastID(query("after"), ""), Items: "data", HasMore: "has_more"}, []exchange{
			{want: "/a", body: `{"data":[1,2],"has_more":true}`},
			{want: "/a?after=2", body: `{"data":[3],"has_more":false}`},
		}},
		"pages from 0": {"/a?page=7", "", paginate.Config{Scheme: paginate.PageNumber(query("page"), 0)}, []exchange{
			{want: "/a?page=0", body: "[1]"}, {want: "/a?page=1", body: "[2,3]"}, {want: "/a?page=2", body: "[]"},
		}},
		"pages from 1 with a flag": {"/a", "", paginate.Config{Scheme: paginate.PageNumber(paginate.Header("X-Cursor"), 1), Items: "d", HasMore: "m"}, []exchange{
			{want: "/a 1", body: `{"d":[],"m":1}`}, {want: "/a 2", body: `{"d":[1,2,3],"m":"false"}`},
		}},
		"offset under a capped size": {"/a", "{}", paginate.Config{Scheme: paginate.Offset(body("at"), 0), Size: 100, SizeParam: query("n")}, []exchange{
			{want: `/a?n=100 {"at":0}`, body: "[1,2]"}, {want: `/a?n=100 {"at":2}`, body: "[3]"}, {want: `/a?n=100 {"at":3}`, status: 204},
		}},
		"stop condition": {"/a", "", paginate.Config{Scheme: paginate.PageNumber(query("p"), 1), Items: "d", Stop: func(p *paginate.Page) bool {
			var last int64
			return p.Decode("pages", &last) == nil && p.Number == last
		}}, []exchange{
			{want: "/a?p=1", body: `{"d":[1,2],"pages":2}`}, {want: "/a?p=2", body: `{"d":[3],"pages":2}`},
		}},
	}
}

func TestEachSchemeSendsTheRightRequests(t *testing.T) {
	for name, c := range listings() {
		t.Run(name, func(t *testing.T) {
			req := request(t, c.target, c.body)
			before := fmt.Sprint(req.URL, req.Header)
			all := paginate.Items[int](t.Context(), script(t, slices.Concat(c.exchanges, c.exchanges)...), req, c.config)
			wantItems(t, all, 1, 2, 3)
			wantItems(t, all, 1, 2, 3)
			if after := fmt.Sprint(req.URL, req.Header); after != before {
				t.Errorf("the caller's request changed from %s to %s", before, after)
			}
		})
	}
}

func TestResumingAfterEveryPageSendsTheSameRequests(t *testing.T) {
	for name, c := range listings() {
		t.Run(name, func(t *testing.T) {
			client := script(t, c.exchanges...)
			var got []int
			var saved struct{ At paginate.ResumePoint }
			c.config.MaxPages = 1
			c.config.Checkpoint = func(_ context.Context, next paginate.ResumePoint) error {
				data, _ := json.Marshal(map[string]paginate.ResumePoint{"At": next})
				return json.Unmarshal(data, &saved)
			}
			for range len(c.exchanges) + 1 { // at least once more after it is done
				c.config.Resume = saved.At
				items, _ := collect(t, paginate.Items[int](t.Context(), client, request(t, c.target, c.body), c.config))
				got = append(got, items...)
			}
			if !slices.Equal(got, []int{1, 2, 3}) || !saved.At.Done() {
				t.Errorf("got %v; done is %v", got, saved.At.Done())
			}
		})
	}
}

func TestNoRowIsLostOrDoubledUnderCapsAndFailures(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		total, most := rapid.IntRange(0, 40).Draw(rt, "rows"), rapid.IntRange(1, 9).Draw(rt, "cap")
		faults := rapid.SliceOfN(rapid.SampledFrom([]string{"", "", "status", "html", "cut"}), 0, 12).Draw(rt, "faults")
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			number := func(name string) int { n, _ := strconv.Atoi(r.FormValue(name)); return n }
			size := min(number("size"), most)
			from := number("from") + number("page")*size
			rows, next := []int{}, ""
			for n := from + 1; n <= min(from+size, total); n++ {
				rows = append(rows, n)
			}
			if from+size < total {
				next = strconv.Itoa(from + size)
				w.Header().Set("Link", fmt.Sprintf("<?from=%s&size=%d>; rel=next", next, size))
			}
			body, _ := json.Marshal(map[string]any{"rows": rows, "next": next})
			if len(faults) > 0 {
				switch faults[0] {
				case "status":
					w.WriteHeader(http.StatusBadGateway)
				case "html":
					body = []byte("<html>")
				case "cut":
					w.Header().Set("Content-Length", strconv.Itoa(len(body)+1))
				}
				faults = faults[1:]
			}
			_, _ = w.Write(body)
		}))
		defer server.Close()
		from := paginate.Query("from")
		config := paginate.Config{Items: "rows", Size: rapid.IntRange(1, 12).Draw(rt, "size"), SizeParam: paginate.Query("size")}
		config.Scheme = rapid.SampledFrom([]paginate.Scheme{
			paginate.Link(), paginate.Cursor(from, "next"), paginate.LastID(from, ""), paginate.Offset(from, 0), paginate.PageNumber(paginate.Query("page"), 0),
		}).Draw(rt, "scheme")

		var got []int
		for range 13 {
			items, failure := collect(t, paginate.Items[int](t.Context(), server.Client(), request(t, server.URL, ""), config))
			if got = append(got, items...); failure == nil {
				break
			}
			config.Resume = failure.Resume
		}
		for i, n := range got {
			if n != i+1 {
				rt.Fatalf("got %v", got)
			}
		}
		if len(got) != total {
			rt.Fatalf("got %d rows of %d", len(got), total)
		}
	})
}

func TestLargeIDsStayExactInItemsAndRequests(t *testing.T) {
	client := script(t, exchange{want: "/a", body: `[{"id":1234567890123456789}]`}, exchange{want: "/a?after=1234567890123456789", body: "[]"})
	config := paginate.Config{Scheme: paginate.LastID(paginate.Query("after"), "id")}
	items, failure := collect(t, paginate.Items[map[string]any](t.Context(), client, request(t, "/a", ""), config))
	if failure != nil || len(items) != 1 || items[0]["id"] != json.Number("1234567890123456789") {
		t.Errorf("got %v, %v", items, failure)
	}
}

func TestRawPagesNeedNotBeJSON(t *testing.T) {
	client := script(t, exchange{want: "/a", body: "a,b\n", header: "Link: <b>; rel=next"}, exchange{want: "/b", body: "c,d\n"})
	pages, failure := collect(t, paginate.Pages(t.Context(), client, request(t, "/a", ""), paginate.Config{Scheme: paginate.Link(), Raw: true}))
	if failure != nil || len(pages) != 2 || string(pages[1].Body) != "c,d\n" || pages[0].Next.Done() || !pages[1].Next.Done() {
		t.Errorf("got %v, %v", pages, failure)
	}
}
