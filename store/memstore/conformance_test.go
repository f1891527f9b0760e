package memstore_test

import (
	"testing"
	"time"

	"github.com/weirkit/weir/store"
	"github.com/weirkit/weir/store/memstore"
	"github.com/weirkit/weir/store/storetest"
)

func TestStoreConformance(t *testing.T) {
	storetest.TestStore(t, func(_ *testing.T, now func() time.Time) store.Store {
		return memstore.New(&memstore.Options{Now: now})
	})
}
