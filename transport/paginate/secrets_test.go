package paginate_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/weirkit/weir/transport/paginate"
)

// wantNoSecret looks for "s3cret" in every link of the error, and inside the
// resume point's encoding.
func wantNoSecret(t *testing.T, failure *paginate.Error) {
	t.Helper()
	text := fmt.Sprintf("%#v", failure.Resume)
	if parts := strings.Split(failure.Resume.String(), "."); len(parts) > 1 {
		inside, err := base64.RawURLEncoding.DecodeString(parts[1])
		if err != nil {
			t.Fatal(err)
		}
		text += string(inside)
	}
	for err := error(failure); err != nil; err = errors.Unwrap(err) {
		text += fmt.Sprintf("\n%+v", err)
	}
	if strings.Contains(text, "s3cret") {
		t.Errorf("the secret is in %s", text)
	}
}

func TestACredentialThatTheServerEchoesIsNotStoredAndMayRotate(t *testing.T) {
	// KEY stands for the credential.
	for name, c := range map[string]struct {
		target, header, added string // added is a parameter that the client's transport sets
		next, resumed         string
		fixed                 bool // an unrecognized credential cannot rotate
	}{
		"query":              {target: "/a?api_key=KEY", next: "/a?api_key=KEY&p=2", resumed: "/a?api_key=KEY&p=2"},
		"query, any name":    {target: "/a?k=KEY", next: "/a?p=2&k=KEY", resumed: "/a?p=2&k=KEY", fixed: true},
		"query, renamed":     {target: "/a?key=KEY", next: "/a?p=2&k=KEY", resumed: "/a?p=2&k=KEY&key=KEY"},
		"query, refreshed":   {target: "/a?access_token=KEY", next: "/a?access_token=s3cret9&p=2", resumed: "/a?access_token=KEY&p=2"},
		"query, nested":      {target: "/a?token=KEY", next: "/a?s=p%3D2%26t%3DKEY", resumed: "/a?s=p%3D2%26t%3DKEY&token=KEY"},
		"path":               {target: "/botKEY/a", next: "b?p=2", resumed: "/botKEY/b?p=2", fixed: true},
		"userinfo":           {target: "https://me:KEY@api.test/a", next: "https://me:KEY@api.test/a?p=2", resumed: "/a?p=2"},
		"bearer, echoed":     {target: "/a", header: "Authorization: Bearer KEY", next: "/a?p=2&t=KEY", resumed: "/a?p=2&t=KEY"},
		"header, echoed":     {target: "/a", header: "X-Api-Key: KEY", next: "/KEY/a?p=2", resumed: "/KEY/a?p=2"},
		"header, odd name":   {target: "/a", header: "X-PagerDuty-Token: KEY", next: "/a?p=2&t=KEY", resumed: "/a?p=2&t=KEY"},
		"cookie, echoed":     {target: "/a", header: "Cookie: sid=KEY", next: "/a;sid=KEY?p=2", resumed: "/a;sid=KEY?p=2"},
		"added by a client":  {target: "/a", added: "key", next: "/a?key=KEY&p=2", resumed: "/a?key=KEY&p=2"},
		"issued by a server": {target: "/a", next: "/a?p=2&X-Amz-Signature=s3cret&page_token=7&token=8", resumed: "/a?p=2&page_token=7&token=8"},
	} {
		t.Run(name, func(t *testing.T) {
			config, key := byNext(), "s3cret-0123456789"
			with := func(text string) string { return strings.ReplaceAll(text, "KEY", key) }
			var second http.HandlerFunc
			server := inProcess(func(w http.ResponseWriter, r *http.Request) {
				if _, password, _ := r.BasicAuth(); name == "userinfo" && password != key {
					t.Errorf("password = %q", password)
				}
				if !strings.Contains(strings.Replace(r.URL.RawQuery, "%3D", "=", 1), "p=2") {
					fmt.Fprintf(w, `{"d":[1],"next":%q}`, with(c.next))
					return
				}
				second(w, r)
			})
			client := &http.Client{Transport: roundTripFunc(func(r *http.Request) (*http.Response, error) {
				if c.added != "" {
					r = r.Clone(r.Context())
					query := r.URL.Query()
					query.Set(c.added, key)
					r.URL.RawQuery = query.Encode()
				}
				return server.Transport.RoundTrip(r)
			})}
			req := func() *http.Request {
				r := request(t, with(c.target), "")
				if name, value, ok := strings.Cut(with(c.header), ": "); ok {
					r.Header.Set(name, value)
				}
				return r
			}

			second = func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"error":"busy"}`) }
			failure := wantFailure(t, paginate.Items[int](t.Context(), client, req(), config), paginate.ErrMalformed, "busy", 1)
			wantNoSecret(t, failure)

			if config.Resume = failure.Resume; !c.fixed {
				key = "rotated-9876543210"
			}
			second = func(w http.ResponseWriter, r *http.Request) {
				if got := r.URL.RequestURI(); got != with(c.resumed) {
					t.Errorf("resumed at %s; want %s", got, with(c.resumed))
				}
				fmt.Fprint(w, `{"d":[2]}`)
			}
			wantItems(t, paginate.Items[int](t.Context(), client, req(), config), 2)
		})
	}
}

func TestACursorThatHoldsACredentialIsStoredWithoutIt(t *testing.T) {
	const body = `{"auth":{"secret":"s3cret-in-body"}}`
	client := script(t, exchange{want: "/a " + body, body: `{"d":[1],"c":"2:s3cret-in-body"}`}, exchange{want: "/a?c=2%3As3cret-in-body " + body, body: `{"d":[2]}`})
	config := paginate.Config{Scheme: paginate.Cursor(paginate.Query("c"), "c"), Items: "d", MaxPages: 1}
	failure := wantFailure(t, paginate.Items[int](t.Context(), client, request(t, "/a", body), config), paginate.ErrTooManyPages, "", 1)
	wantNoSecret(t, failure)
	config.Resume = failure.Resume
	wantItems(t, paginate.Items[int](t.Context(), client, request(t, "/a", body), config), 2)
}

func TestNoErrorHoldsACredential(t *testing.T) {
	for name, handler := range map[string]http.HandlerFunc{
		"connection broken": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"quoted with a 401": func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprintf(w, `{"error":{"message":"no such key: %s"}}`, r.FormValue("api_key"))
		},
		"quoted with a 200": func(w http.ResponseWriter, r *http.Request) {
			_, password, _ := r.BasicAuth()
			fmt.Fprintf(w, `{"error":"%s and %s are wrong"}`, r.URL, password)
		},
		"bad Location": func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Location", "/%zz?sig=s3cret-of-the-server&"+r.URL.RawQuery)
			w.WriteHeader(http.StatusFound)
		},
		"bad next URL": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"d":[],"next":"/%zz?sig=s3cret9"}`) },
		"other origin": func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprintf(w, `{"d":[],"next":"https://u:s3cret8@%s/?sig=s3cret9"}`, r.Host)
		},
	} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewServer(handler)
			defer server.Close()
			req := request(t, strings.Replace(server.URL, "//", "//me:s3cret-password@", 1)+"/a?api_key=s3cret%2Bkey", "")
			wantNoSecret(t, wantFailure(t, paginate.Items[int](t.Context(), server.Client(), req, byNext()), nil, ""))
		})
	}
}

func TestACursorInAHeaderNamedLikeATokenCanBeResumed(t *testing.T) {
	client := inProcess(func(w http.ResponseWriter, r *http.Request) {
		cursor := r.Header.Get("X-Scroll-Token")
		if len(cursor) < 16 {
			w.Header().Set("X-Scroll-Token", cursor+"12345678")
		}
		fmt.Fprintf(w, `[%d]`, len(cursor))
	})
	config := paginate.Config{Scheme: paginate.HeaderCursor(paginate.Header("X-Scroll-Token"), "X-Scroll-Token"), MaxPages: 2}
	config.Resume = wantFailure(t, paginate.Items[int](t.Context(), client, request(t, "/a", ""), config), paginate.ErrTooManyPages, "", 0, 8).Resume
	wantItems(t, paginate.Items[int](t.Context(), client, request(t, "/a", ""), config), 16)
}

func TestAFilterNamedLikeAKeyTellsListingsApart(t *testing.T) {
	client, config := script(t, exchange{want: "/a?issueKey=A-1", body: `{"d":[1],"next":"b"}`}), byNext()
	config.MaxPages = 1
	config.Resume = wantFailure(t, paginate.Items[int](t.Context(), client, request(t, "/a?issueKey=A-1", ""), config), paginate.ErrTooManyPages, "", 1).Resume
	_ = wantFailure(t, paginate.Items[int](t.Context(), client, request(t, "/a?issueKey=A-2", ""), config), paginate.ErrOtherListing, "")
}

func TestACredentialThatTheClientWritesIntoTheRequestIsNotStored(t *testing.T) {
	const key = "s3cret-0123456789"
	server := inProcess(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"d":[1],"next":"/a?p=2&t=%s"}`, key)
	})
	inPlace := func(change func(*http.Request)) *http.Client {
		return &http.Client{Transport: roundTripFunc(func(r *http.Request) (*http.Response, error) {
			change(r)
			return server.Transport.RoundTrip(r)
		})}
	}
	jar, _ := cookiejar.New(nil)
	jar.SetCookies(request(t, "/", "").URL, []*http.Cookie{{Name: "sid", Value: key}})
	for name, client := range map[string]*http.Client{
		"a cookie jar": {Transport: server.Transport, Jar: jar},
		"a header":     inPlace(func(r *http.Request) { r.Header.Set("Authorization", "Bearer "+key) }),
		"a parameter":  inPlace(func(r *http.Request) { r.URL.RawQuery += "&api_key=" + key }),
	} {
		t.Run(name, func(t *testing.T) {
			config := byNext()
			config.MaxPages = 1
			wantNoSecret(t, wantFailure(t, paginate.Items[int](t.Context(), client, request(t, "/a", ""), config), paginate.ErrTooManyPages, "", 1))
		})
	}
}

func TestAPathThatTheClientRepeatsInAHeaderCanBeResumed(t *testing.T) {
	const path = "/projects/acme-prod/items"
	server := script(t, exchange{want: path, body: `{"d":[1],"next":"?p=2"}`}, exchange{want: path + "?p=2", body: `{"d":[2]}`})
	client := &http.Client{Transport: roundTripFunc(func(r *http.Request) (*http.Response, error) {
		r = r.Clone(r.Context())
		r.Header.Set("X-Project-Key", "acme-prod")
		return server.Transport.RoundTrip(r)
	})}
	config := byNext()
	config.MaxPages = 1
	config.Resume = wantFailure(t, paginate.Items[int](t.Context(), client, request(t, path, ""), config), paginate.ErrTooManyPages, "", 1).Resume
	wantItems(t, paginate.Items[int](t.Context(), client, request(t, path, ""), config), 2)
}
