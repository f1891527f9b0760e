package job

import (
	"cmp"
	_ "embed" // for the page
	"fmt"
	"html/template"
	"net/http"
	"sync"
)

//go:embed page.html
var pageSource string

var pageTemplate = sync.OnceValue(func() *template.Template { return template.Must(template.New("").Parse(pageSource)) })

// A page is an answer of [Queue.Handler]: a notice, or a form if it has a Submit.
type page struct {
	status int
	allow  string

	Title, Text, Submit string
	Fields              []pageField
	Faulty              bool
}

type pageField struct {
	Field
	Value, Problem string
}

func notice(status int, title, text string) page {
	return page{status: status, Title: title, Text: text}
}

func formPage(status int, f *Form, values, problems map[string]string) page {
	p := notice(status, cmp.Or(f.Title, "Your answer is needed"), f.Description)
	p.Submit, p.Faulty = cmp.Or(f.Submit, "Submit"), len(problems) > 0
	for _, field := range f.Fields {
		field.Label = cmp.Or(field.Label, field.Name)
		p.Fields = append(p.Fields, pageField{Field: field, Value: values[field.Name], Problem: problems[field.Name]})
	}
	return p
}

// send writes the page: as HTML if it is a form or the caller is a browser, and
// otherwise as a line of text.
func (p page) send(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	// The URL is a credential, which no cache, referrer or index may keep.
	h.Set("Cache-Control", "no-store")
	h.Set("Referrer-Policy", "no-referrer")
	h.Set("X-Robots-Tag", "noindex")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'")
	if p.allow != "" {
		h.Set("Allow", p.allow)
	}
	if p.status == http.StatusServiceUnavailable {
		h.Set("Retry-After", "5")
	}
	if p.Submit == "" && !wantsHTML(r) {
		h.Set("Content-Type", "text/plain; charset=utf-8")
		w.WriteHeader(p.status)
		fmt.Fprintf(w, "%s. %s\n", p.Title, p.Text)
		return
	}
	h.Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(p.status)
	_ = pageTemplate().Execute(w, p) // it fails only if the caller has gone
}
