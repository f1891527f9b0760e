package job_test

import (
	"bytes"
	"context"
	"errors"
	"mime/multipart"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/weirkit/weir/job"
	"github.com/weirkit/weir/store"
)

func refundForm() *job.Form {
	return &job.Form{Title: "Refund", Fields: []job.Field{
		{Name: "verdict", Kind: job.Choice, Choices: []string{"Yes", "No"}, Required: true},
		{Name: "amount", Kind: job.Number},
		{Name: "on", Kind: job.Date},
		{Name: "note"},
	}}
}

func TestAFormIsCheckedOnTheServer(t *testing.T) {
	withRig(t, func(r *rig) {
		q := r.queue(nil, job.Options{})
		link := (*r.asking(q, &job.ResumeOptions{Form: refundForm()}, nil))[0]
		r.call(q, http.MethodGet, link+"?verdict=Yes", "", http.StatusOK)
		r.call(q, http.MethodHead, link, "", http.StatusOK)
		r.call(q, http.MethodPut, link, "verdict=Yes", http.StatusMethodNotAllowed)
		r.call(q, http.MethodPost, link+"?verdict=Yes", "", http.StatusUnprocessableEntity)
		r.call(q, http.MethodPost, link, "verdict=%zz", http.StatusBadRequest)
		r.call(q, http.MethodPost, link, "note="+strings.Repeat("a", 8<<20), http.StatusRequestEntityTooLarge)
		if w := serve(q, http.MethodPost, link, "application/json", `{"verdict":"Yes"}`); w.Code != http.StatusUnsupportedMediaType {
			r.Errorf("JSON got %d", w.Code)
		}
		for body, problem := range map[string]string{
			"verdict=+":                                      "An answer is required",
			"verdict=Maybe":                                  "Pick one",
			"verdict=Yes&verdict=No":                         "only one answer",
			"verdict=No&amount=NaN":                          "Enter a number",
			"verdict=No&amount=1,250":                        "Enter a number",
			"verdict=No&amount=0x10":                         "Enter a number",
			"verdict=No&amount=1e999":                        "Enter a number",
			"verdict=No&on=2026-02-30":                       "Enter a real date",
			"verdict=No&on=03/04/2026":                       "Enter a real date",
			"verdict=No&note=%ff":                            "not text",
			"verdict=No&note=%1b%5b31m":                      "not text",
			"verdict=No&note=" + strings.Repeat("a", 10_001): "at most 10,000",
		} {
			if page := r.call(q, http.MethodPost, link, body, http.StatusUnprocessableEntity); !strings.Contains(page, problem) {
				r.Errorf("%.40q: the page does not say %q", body, problem)
			}
		}
		page := r.call(q, http.MethodPost, link, "verdict=No&note=keep+me&on=x", http.StatusUnprocessableEntity)
		if !strings.Contains(page, `value="No" checked`) || !strings.Contains(page, ">keep me<") {
			r.Error("the page lost the good answers")
		}
		r.sleep(0)
		r.want()
		r.call(q, http.MethodPost, link+"?a=%zz;b", "verdict=Yes&amount=+-12.50+&note=a%0D%0A%C4%9F&extra=1", http.StatusOK)
		r.call(q, http.MethodPost, link, "verdict=No", http.StatusConflict)
		r.sleep(0)
		r.want("0s false \"\" map[amount:-12.50 note:a\nğ on: verdict:Yes]")
	})
}

func TestAFormTakesMultipart(t *testing.T) {
	withRig(t, func(r *rig) {
		q := r.queue(nil, job.Options{})
		link := (*r.asking(q, &job.ResumeOptions{Form: refundForm()}, nil))[0]
		var body bytes.Buffer
		w := multipart.NewWriter(&body)
		r.must(errors.Join(w.WriteField("verdict", "No"), w.WriteField("on", "2028-02-29"), w.Close()))
		serve(q, http.MethodPost, link, w.FormDataContentType(), body.String())
		r.sleep(0)
		r.want(`0s false "" map[amount: note: on:2028-02-29 verdict:No]`)
	})
}

func TestAFormShowsTextAsText(t *testing.T) {
	withRig(t, func(r *rig) {
		const markup = `"'></textarea></title><script>alert(1)</script>`
		q := r.queue(nil, job.Options{})
		link := (*r.asking(q, &job.ResumeOptions{Form: &job.Form{Title: markup, Description: markup, Submit: markup, Fields: []job.Field{
			{Name: markup, Label: markup},
			{Name: "n" + markup, Kind: job.Number},
			{Name: "c" + markup, Kind: job.Choice, Choices: []string{markup}},
		}}}, nil))[0]
		sent := url.Values{markup: {markup}, "n" + markup: {markup}, "c" + markup: {markup}}
		page := r.call(q, http.MethodPost, link, sent.Encode(), http.StatusUnprocessableEntity)
		if n := strings.Count(page, "&lt;script&gt;"); n != 15 || strings.Contains(page, "<script") || strings.Contains(page, `"'>`) {
			r.Errorf("the page has the text escaped %d times of 15:\n%s", n, page)
		}
	})
}

func TestAWrongFormIsNamed(t *testing.T) {
	fields := func(f ...job.Field) *job.ResumeOptions { return &job.ResumeOptions{Form: &job.Form{Fields: f}} }
	for want, opts := range map[string]*job.ResumeOptions{
		"Timeout is -1ns":   {Timeout: -1},
		"the most is 65536": {Form: &job.Form{Description: strings.Repeat("d", 1<<16)}},
		"its name must":     fields(job.Field{}),
		`2 ("a")`:           fields(job.Field{Name: "a"}, job.Field{Name: "a"}),
		`kind is "email"`:   fields(job.Field{Name: "a", Kind: "email"}),
		"must have Choices": fields(job.Field{Name: "a", Kind: job.Choice}),
		"no other kind":     fields(job.Field{Name: "a", Choices: []string{"x"}}),
		"each choice":       fields(job.Field{Name: "a", Kind: job.Choice, Choices: []string{""}}),
	} {
		withRig(t, func(r *rig) {
			r.asking(r.queue(nil, job.Options{}), opts, nil)
			if info := r.info("ask:1", store.JobDead); !strings.Contains(info.Error, want) {
				r.Errorf("the error is %q, want %q in it", info.Error, want)
			}
		})
	}
	withRig(t, func(r *rig) {
		r.asking(job.New(r.store, nil), nil, func(*job.Run, string) error { return context.Canceled })
		if info := r.info("ask:1", store.JobDead); !strings.Contains(info.Error, "needs BaseURL") {
			r.Errorf("the error is %q", info.Error)
		}
	})
}
