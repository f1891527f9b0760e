package middleware

import (
	"bytes"
	"encoding/json"
	"math/big"
	"strings"
	"testing"
)

func FuzzAmountIsWhatAHandlerDecodes(f *testing.F) {
	for _, seed := range []string{
		`{"order":{"sum":12.5}}`, `{"order":{"sum":"12.50"}}`, ` {"a":[{"}":"\\"}],"order" : { "\u0073um" : 1e2 } } `,
		`{"order":{"sum":1,"ſum":9}}`, `{"order":{"sum":1},"ORDER":{"sum":9}}`, `{"order":{"sum":1,"sum":null}}`,
		`{"order":{"sum":1}}{}`, `{"order":{"sum":"\u0031"}}`, `{"order":{}}`, `{"order":"{"}`, `[]`, "\ufeff{}",
	} {
		f.Add([]byte(seed))
	}
	amount := &jsonAmount{field: "order.sum", path: []string{"order", "sum"}, decimals: 2}
	f.Fuzz(func(t *testing.T, body []byte) {
		got, refusal := amount.parse(body)
		if refusal != nil {
			if refusal.Status/100 != 4 {
				t.Fatalf("status %d", refusal.Status)
			}
			return
		}
		var in struct {
			Order struct{ Sum json.RawMessage }
		}
		if err := json.NewDecoder(bytes.NewReader(body)).Decode(&in); err != nil {
			t.Fatalf("accepted a body that does not decode: %v", err)
		}
		text := string(in.Order.Sum)
		_ = json.Unmarshal(in.Order.Sum, &text) // if it is a string
		if mantissa, _, _ := strings.Cut(strings.ToLower(text), "e"); got == 0 {
			text = mantissa // 0 may have an exponent that is too large for a Rat
		}
		if want, ok := new(big.Rat).SetString(text); !ok || want.Cmp(big.NewRat(got, 100)) != 0 {
			t.Fatalf("charged %d, and the handler reads %s", got, in.Order.Sum)
		}
	})
}
