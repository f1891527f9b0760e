package main

import (
	"regexp"
	"strings"
	"testing"
)

const wantTour = `A bank on FRAMEWORK at ADDRESS. Each result below is a real HTTP response.
The tour sets the bank's clock, which shows the time in Istanbul.

1. Five EFTs a day. It is noon.
   5 EFTs of 250.00 TL          5 × 200
   a sixth                      429 eft-count has 0 left; retry in 12h

2. 300,000.00 TL a month. A refused amount uses up no EFT.
   an EFT of 250,000.00 TL      200
   left                         4 EFTs today, 50000.00 TL this month
   an EFT of 60,000.00 TL       429 monthly-amount has 50000.00 left; retry in 36h
   left                         4 EFTs today, 50000.00 TL this month

3. A transfer that the handler rejects is refunded.
   1,000.00 TL to no account    422 "to" must name an account
   left                         5 EFTs today, 300000.00 TL this month

4. 100.00 TL of instant transfers a day: a fixed window lets twice that through.
   23:59 100 TL, fixed window   200
   23:59 100 TL, sliding log    200
   00:01 100 TL, fixed window   200
   00:01 100 TL, sliding log    429 instant-amount has 0.00 left; retry in 23h58m

5. 40 requests at once to a dashboard that allows 20 a minute, 3s before the new minute.
   a plain http.Client          20 × 200, 20 × 429
   through weir's transport     40 × 200 in SECONDS, paced by the RateLimit header
`

func TestTheTourShowsWhatItClaims(t *testing.T) {
	for _, framework := range frameworks {
		t.Run(framework, func(t *testing.T) {
			t.Parallel()
			var out strings.Builder
			if err := run(t.Context(), settings{framework: framework, tour: true}, noInstruments(), &out); err != nil {
				t.Fatal(err)
			}
			got := regexp.MustCompile(`http://127\.0\.0\.1:\d+`).ReplaceAllString(out.String(), "ADDRESS")
			got = regexp.MustCompile(`\d+\.\ds`).ReplaceAllString(got, "SECONDS")
			if got != strings.Replace(wantTour, "FRAMEWORK", framework, 1) {
				t.Errorf("the tour printed:\n%s", out.String())
			}
		})
	}
}
