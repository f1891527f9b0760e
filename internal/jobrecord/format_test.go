package jobrecord

import (
	"bytes"
	"encoding/hex"
	"errors"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/weirkit/weir/store"
)

func fixture(t testing.TB) (head, body []byte) {
	text, err := os.ReadFile("testdata/record-v1.hex")
	if err != nil {
		t.Fatal(err)
	}
	parts := strings.Fields(string(text))
	head, _ = hex.DecodeString(parts[0])
	body, _ = hex.DecodeString(parts[1])
	return head, body
}

func TestVersion1(t *testing.T) {
	want := store.Job{
		ID: "mail:1", Name: "mail", State: store.JobDead, Revision: 1<<63 + 5, Owner: 7, Lapses: 2,
		Due: time.UnixMicro(1773144000123456), Added: time.UnixMicro(1773140000000001),
		Args: []byte(`{"to":1}`), Progress: []byte(`{"v":1}`), Attempts: 4, Error: "bounced", Link: "trace",
	}
	head, body := fixture(t)
	if got, err := Parse("mail:1", head, body); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("Parse = %+v, %v; want %+v", got, err, want)
	}
	if !bytes.Equal(Head(&want), head) || !bytes.Equal(Body(&want), body) {
		t.Errorf("the record is written as %x %x", Head(&want), Body(&want))
	}
	head[0] = 2
	if _, err := Parse("mail:1", head, body); !errors.Is(err, store.ErrFormat) || !strings.Contains(err.Error(), "version 2") {
		t.Errorf("Parse of version 2 = %v", err)
	}
}

func FuzzParse(f *testing.F) {
	head, body := fixture(f)
	f.Add(head, body)
	f.Add(head, body[:len(body)-1])
	f.Add(head[:headSize], []byte{0, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f})
	f.Fuzz(func(t *testing.T, head, body []byte) {
		j, err := Parse("id", head, body)
		if err != nil {
			if !errors.Is(err, store.ErrFormat) {
				t.Fatal(err)
			}
			return
		}
		if again, err := Parse("id", Head(&j), Body(&j)); err != nil || !reflect.DeepEqual(again, j) {
			t.Fatalf("%+v is read back as %+v, %v", j, again, err)
		}
	})
}
