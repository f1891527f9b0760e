package paginate

import (
	"net/url"
	"slices"
	"strings"
	"testing"
)

// linkCases maps a header to its next link: "" for none, and "!" for an error.
func linkCases() map[string]string {
	return map[string]string{
		``:                                      "",
		`<a>; rel="next"`:                       "a",
		`<a>;rel=next`:                          "a",
		`<a> ; REL = "NEXT" ;`:                  "a",
		`<a>; rel='next'`:                       "a",
		`,, <a>; rel="prev",, <b>; rel="next",`: "b",
		`<a?ids=1,2;rel=x>; rel="next"`:         "a?ids=1,2;rel=x",
		"<a>; rel=\"last\tnext\"":               "a",
		`<a>; rel="nextpage", <b>; rel=prev`:    "",
		`<a>; rel="prev"; rel="next"`:           "",
		`<a>; rev="next"`:                       "",
		`<a>; rel=next, <b>; rel=next`:          "a",
		`<a>; hidden; title*=UTF-8'de'n%c3%a4chstes; rel=next`: "a",
		`<a>; title="x\", <b>; rel=next", <c>; rel="n\ext"`:    "c",
		`<a>; rel=next; anchor="#part", <b>; rel=next`:         "b",
		`<a>; rel=next; anchor="/other"`:                       "",
		`<a>; rel=next; anchor="/list"`:                        "a",
		`<a>; rel=next, junk`:                                  "a",
		`a; rel=next`:                                          "!",
		`<a; rel=next`:                                         "!",
		`<a; rel=next, <b>; rel=last`:                          "!",
		`<a>; rel="next`:                                       "!",
		`<a> rel="next"`:                                       "!",
		`<a>; rel=prev <b>; rel=next`:                          "!",
	}
}

func TestTheNextLinkIsFound(t *testing.T) {
	base := &url.URL{Scheme: "https", Host: "api.test", Path: "/list"}
	for header, want := range linkCases() {
		got, _, err := nextLink([]string{header}, base)
		if err != nil {
			got = "!"
		}
		if got != want {
			t.Errorf("%s: got %q, %v; want %q", header, got, err, want)
		}
	}
}

func FuzzLink(f *testing.F) {
	for header := range linkCases() {
		f.Add(header)
	}
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace
	f.Fuzz(func(t *testing.T, header string) {
		links, fault := parseLinks(header)
		var written []string
		for _, l := range links {
			written = append(written, "<"+l.target+`>; title="`+quote(header)+`"; rel="`+quote(l.rel)+`"; anchor="`+quote(l.anchor)+`"`)
		}
		if again, fault := parseLinks(strings.Join(written, ", ")); fault != "" || !slices.Equal(again, links) {
			t.Fatalf("%q became %q: %s", links, again, fault)
		}
		if more, _ := parseLinks(header + ", <z>; rel=next"); fault == "" && !slices.Equal(more, append(links, link{target: "z", rel: "next"})) {
			t.Fatalf("a link after %q was read as %q", header, more)
		}
	})
}
