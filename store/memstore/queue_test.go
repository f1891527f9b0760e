package memstore_test

import (
	"testing"
	"time"

	"github.com/weirkit/weir/store"
	"github.com/weirkit/weir/store/memstore"
	"github.com/weirkit/weir/store/storetest"
)

func TestQueue(t *testing.T) {
	storetest.TestQueue(t, func(_ *testing.T, now func() time.Time) store.Queue {
		return memstore.New(&memstore.Options{Now: now})
	})
}
