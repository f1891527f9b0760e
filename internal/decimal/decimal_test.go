package decimal

import (
	"errors"
	"math/big"
	"regexp"
	"strings"
	"testing"
)

var amounts = []struct {
	text     string
	decimals int
	want     int64
	err      error
}{
	{"12.5", 2, 1250, nil},
	{"12.500", 2, 1250, nil},
	{"0012.50", 2, 1250, nil},
	{"0.29", 2, 29, nil},
	{"0", 2, 0, nil},
	{"0.000", 0, 0, nil},
	{"1200", 0, 1200, nil},
	{"1." + strings.Repeat("0", 5000), 2, 100, nil},
	{"10000000000000.00", 2, 1e15, nil},
	{"10000000000000.01", 2, 0, ErrRange},
	{"18446744073709551617", 0, 0, ErrRange},
	{"12.501", 2, 0, ErrFraction},
	{"-1", 2, 0, ErrNegative},
	{"", 2, 0, ErrSyntax},
	{"+1", 2, 0, ErrSyntax},
	{" 1", 2, 0, ErrSyntax},
	{".5", 2, 0, ErrSyntax},
	{"5.", 2, 0, ErrSyntax},
	{"1.234,56", 2, 0, ErrSyntax},
	{"1_000", 2, 0, ErrSyntax},
	{"0x10", 2, 0, ErrSyntax},
	{"NaN", 2, 0, ErrSyntax},
	{"١٢", 2, 0, ErrSyntax},
	{"1.0E7", 2, 1e9, nil},
	{"125e-1", 2, 1250, nil},
	{"1e+2", 0, 100, nil},
	{"0e99999999999999999999", 2, 0, nil},
	{"1e99999999999999999999", 2, 0, ErrRange},
	{"1e-99999999999999999999", 2, 0, ErrFraction},
	{"1e99999999999999999999x", 2, 0, ErrSyntax},
	{"1e", 2, 0, ErrSyntax},
}

func TestAmountsConvertExactly(t *testing.T) {
	for _, c := range amounts {
		if got, err := ParseNumber(c.text, c.decimals); got != c.want || !errors.Is(err, c.err) {
			t.Errorf("ParseNumber(%.30q, %d) = %d, %v; want %d, %v", c.text, c.decimals, got, err, c.want, c.err)
		}
		if strings.ContainsAny(c.text, "eE") {
			c.want, c.err = 0, ErrSyntax
		}
		if got, err := Parse(c.text, c.decimals); got != c.want || !errors.Is(err, c.err) {
			t.Errorf("Parse(%.30q, %d) = %d, %v; want %d, %v", c.text, c.decimals, got, err, c.want, c.err)
		}
	}
}

func TestFormatKeepsEveryPlace(t *testing.T) {
	for want, got := range map[string]string{
		"12.50": Format(1250, 2), "0.05": Format(5, 2), "0.000": Format(0, 3), "-0.05": Format(-5, 2), "7": Format(7, 0),
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func FuzzParseNumberAgreesWithBigRat(f *testing.F) {
	for _, c := range amounts {
		f.Add(c.text, uint8(c.decimals))
	}
	number := regexp.MustCompile(`^[0-9]+(?:\.[0-9]+)?(?:[eE][+-]?([0-9]+))?$`)
	f.Fuzz(func(t *testing.T, text string, places uint8) {
		decimals := int(places % (MaxDecimals + 1))
		got, err := ParseNumber(text, decimals)
		match := number.FindStringSubmatch(text)
		if match == nil && err == nil {
			t.Fatalf("accepted %q", text)
		}
		if match == nil || len(match[1]) > 3 {
			return
		}
		want, _ := new(big.Rat).SetString(text)
		want.Mul(want, new(big.Rat).SetInt(new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(decimals)), nil)))
		fits := want.IsInt() && want.Num().Cmp(big.NewInt(1e15)) <= 0
		if fits != (err == nil) || fits && got != want.Num().Int64() {
			t.Fatalf("%q with %d decimals: got %d, %v; want %v", text, decimals, got, err, want)
		}
		if back, err := Parse(Format(got, decimals), decimals); back != got || err != nil {
			t.Fatalf("%d came back from Format as %d, %v", got, back, err)
		}
	})
}
