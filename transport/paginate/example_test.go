package paginate_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/weirkit/weir/transport"
	"github.com/weirkit/weir/transport/batch"
	"github.com/weirkit/weir/transport/paginate"
)

type Contact struct {
	ID    int64  `json:"id"`
	Email string `json:"email"`
}

// crm serves three contacts in two pages. If flaky, the second page fails once.
func crm(flaky bool) *httptest.Server {
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.FormValue("cursor") == "":
			w.Header().Set("Link", `<?cursor=abc>; rel="next"`)
			fmt.Fprint(w, `{"data":[{"id":1,"email":"a@example.com"},{"id":2,"email":"b@example.com"}],"meta":{"next":"abc","total":3}}`)
		case flaky:
			flaky = false
			fmt.Fprint(w, "<html>Down for maintenance</html>")
		default:
			fmt.Fprint(w, `{"data":[{"id":3,"email":"c@example.com"}],"meta":{"next":null,"total":3}}`)
		}
	}))
}

func ExampleItems() {
	api := crm(false)
	defer api.Close()
	ctx := context.Background()

	client := &http.Client{Transport: transport.New(nil, nil)}
	req, err := http.NewRequest(http.MethodGet, api.URL+"/contacts", nil)
	if err != nil {
		log.Fatal(err)
	}
	config := paginate.Config{
		Scheme: paginate.Cursor(paginate.Query("cursor"), "meta.next"),
		Items:  "data",
		Size:   100, SizeParam: paginate.Query("limit"),
	}
	for contact, err := range paginate.Items[Contact](ctx, client, req, config) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(contact.Email)
	}
	// Output:
	// a@example.com
	// b@example.com
	// c@example.com
}

func ExamplePages() {
	api := crm(false)
	defer api.Close()
	ctx, client := context.Background(), api.Client()
	req, _ := http.NewRequest(http.MethodGet, api.URL+"/contacts", nil)

	for page, err := range paginate.Pages(ctx, client, req, paginate.Config{Scheme: paginate.Link(), Items: "data"}) {
		if err != nil {
			log.Fatal(err)
		}
		var total int
		if err := page.Decode("meta.total", &total); err != nil {
			log.Fatal(err)
		}
		fmt.Printf("page %d has %d of %d\n", page.Number, len(page.Items), total)
	}
	// Output:
	// page 1 has 2 of 3
	// page 2 has 1 of 3
}

func ExampleBody() {
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"data":{"contacts":{"nodes":[{"id":1}],"pageInfo":{"endCursor":"MQ==","hasNextPage":false}}}}`)
	}))
	defer api.Close()
	const query = `{"query":"query($first: Int, $after: String) { contacts(first: $first, after: $after) { nodes { id } pageInfo { endCursor hasNextPage } } }"}`
	req, _ := http.NewRequest(http.MethodPost, api.URL, strings.NewReader(query))

	config := paginate.Config{
		Scheme:  paginate.Cursor(paginate.Body("variables.after"), "data.contacts.pageInfo.endCursor"),
		HasMore: "data.contacts.pageInfo.hasNextPage",
		Items:   "data.contacts.nodes",
		Size:    100, SizeParam: paginate.Body("variables.first"),
	}
	for contact, err := range paginate.Items[Contact](context.Background(), api.Client(), req, config) {
		fmt.Println(contact.ID, err)
	}
	// Output: 1 <nil>
}

func ExampleResumePoint() {
	api := crm(true)
	defer api.Close()
	ctx, client := context.Background(), api.Client()
	req, _ := http.NewRequest(http.MethodGet, api.URL+"/contacts", nil)
	var saved []byte // in a file, a database or a job's checkpoint

	sync := func() error {
		config := paginate.Config{
			Scheme: paginate.Link(),
			Items:  "data",
			Checkpoint: func(_ context.Context, next paginate.ResumePoint) (err error) {
				saved, err = next.MarshalText()
				return err
			},
		}
		if err := config.Resume.UnmarshalText(saved); err != nil { // empty means the start
			return err
		}
		for contact, err := range paginate.Items[Contact](ctx, client, req, config) {
			if err != nil {
				return err
			}
			fmt.Println(contact.Email)
		}
		return nil
	}
	fmt.Println(errors.Is(sync(), paginate.ErrMalformed))
	fmt.Println(sync())
	// Output:
	// a@example.com
	// b@example.com
	// true
	// c@example.com
	// <nil>
}

func ExampleItems_inBatches() {
	api := crm(false)
	defer api.Close()
	ctx, client := context.Background(), api.Client()
	req, _ := http.NewRequest(http.MethodGet, api.URL+"/contacts", nil)
	config := paginate.Config{Scheme: paginate.Link(), Items: "data"}
	enrich := func(_ context.Context, c Contact) (string, error) { return strings.ToUpper(c.Email), nil }

	contacts := paginate.Items[Contact](ctx, client, req, config)
	for r, err := range batch.Seq2(ctx, contacts, enrich, nil) {
		if err != nil {
			log.Fatal(err) // the listing or the run ended early
		}
		fmt.Println(r.Item.ID, r.Value, r.Err)
	}
	// Output:
	// 1 A@EXAMPLE.COM <nil>
	// 2 B@EXAMPLE.COM <nil>
	// 3 C@EXAMPLE.COM <nil>
}
