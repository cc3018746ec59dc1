package conformance

import (
	"testing"

	"github.com/lullgraph/lull/device"
	lt "github.com/lullgraph/lull/internal/lulltest"
	"github.com/lullgraph/lull/ops"
	"github.com/lullgraph/lull/txn"
)

func TestASliceOfAVarIsReplacedInPlaceUnlessThatCouldBeSeen(t *testing.T) {
	const n = 1 << 17
	lt.OnEach(t, func(t *testing.T, dev *device.Device) {
		v := ops.NewVar(ops.Zeros(dev, ops.Int32, 2, n/2))
		lt.Want[int64](t, v.Value().Sum(), 0)
		column := 0
		put := func(tx *txn.Txn) *txn.Txn { // which adds 2 to the sum
			column++
			return tx.Set(v, v.Value().Detach().WithSlice(1, column, v.Value().Slice(1, 0, 1).AddScalar(1)))
		}
		var before int64
		for want := int64(0); want < 6; want += 2 {
			if lt.Commit(t, put(txn.New()).Read(v.Value().Sum(), &before)); before != want {
				t.Fatalf("a read beside the Set saw %d, want %d", before, want)
			}
		}
		if peak := dev.Stats().BytesPeak; peak > 5*n {
			t.Fatalf("the peak is %d bytes", peak)
		}
		lt.WantError(t, put(txn.New()).Keep(failing(dev)).Commit(t.Context()), ops.ErrIndex)
		lt.Want[int64](t, v.Value().Sum(), 6)

		// Each of these shares the old value's memory, so that must be copied.
		var all, pending []int32
		lt.Commit(t, put(txn.New()).Read(v.Value(), &all))
		kept := v.Value().Reshape(n)
		lt.Commit(t, put(txn.New()).Keep(kept))
		twin := ops.NewVar(v.Value())
		lt.Commit(t, put(txn.New()))
		started := txn.New().Read(v.Value(), &pending).Start(t.Context())
		lt.Commit(t, put(txn.New()))
		lt.Must(t, started.Wait())
		for range 3 {
			put(txn.New()).Start(t.Context())
		}
		sums := list(ops.FromSlice(dev, all).Sum(), kept.Sum(), twin.Value().Sum(), ops.FromSlice(dev, pending).Sum(), v.Value().Sum())
		lt.Want[int64](t, ops.Stack(0, sums...), 6, 8, 10, 12, 20)
	})
}
