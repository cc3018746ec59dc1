package data

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"math"
	"sync/atomic"

	"github.com/lullgraph/lull/device"
	"github.com/lullgraph/lull/internal/fault"
	"github.com/lullgraph/lull/internal/prim"
	"github.com/lullgraph/lull/ops"
)

// Options are the settings of a Loader. Sizes are in rows, and only BatchSize is needed.
type Options struct {
	BatchSize int
	// ChunkSize is how many adjacent rows are read together: 256 by default. A multiple of
	// a store's own chunks reads fastest, and 1 shuffles perfectly.
	ChunkSize int
	// WindowSize is how many rows are on the device together, and mix in batches. It is
	// rounded up to whole batches. The default is 64 chunks.
	WindowSize int
	// Seed decides, with the epoch's number, the order of the rows.
	Seed uint64
	// InOrder turns shuffling off.
	InOrder bool
	// DropLast leaves out the rows that would make a short batch.
	DropLast bool
	// Rank and WorldSize give each of several processes, with otherwise the same options, its
	// own rows and the same number of batches. A WorldSize of 0 means 1.
	Rank, WorldSize int
}

// Loader makes batches from sources whose rows belong together. It is safe for concurrent use.
type Loader struct {
	dev           *device.Device
	options       Options
	sources       []*source
	rows, batches int
	staging       atomic.Pointer[[]byte] // pinning is slow, so an epoch leaves it to the next
}

// Batch is some rows of each source.
type Batch struct {
	// Tensors has one for each source. They, and what is made from them, are released after
	// the body of the loop, unless a transaction in it keeps them. It may be one that is only started.
	Tensors []ops.Tensor
	// Rows has the position in the sources of each row.
	Rows []int
	// Epoch and Index say where it is, from 0. From, given Index+1, goes on after it.
	Epoch, Index int
}

// NewLoader returns a loader of sources that have the same number of rows.
func NewLoader(dev *device.Device, o Options, sources ...Source) (*Loader, error) {
	list, err := own("NewLoader", sources...)
	if err = cmp.Or(err, ops.Zeros(dev, ops.Bool).Err()); err != nil {
		return nil, err
	}
	bad := func(format string, args ...any) (*Loader, error) {
		return nil, fault.New(ops.ErrShape, "NewLoader", format, args...)
	}
	rows := list[0].rows()
	for i, s := range list {
		if s.rows() != rows {
			return bad("source %d has %d rows, and the first has %d", i, s.rows(), rows)
		}
	}
	switch o.WorldSize = cmp.Or(o.WorldSize, 1); {
	case o.BatchSize < 1 || o.ChunkSize < 0 || o.WindowSize < 0:
		return bad("BatchSize %d must be positive, and ChunkSize %d and WindowSize %d not negative", o.BatchSize, o.ChunkSize, o.WindowSize)
	case o.Rank < 0 || o.Rank >= o.WorldSize:
		return bad("there is no Rank %d in a WorldSize of %d", o.Rank, o.WorldSize)
	case rows < o.WorldSize || o.DropLast && rows/o.WorldSize < o.BatchSize:
		return bad("%d rows make no batch of %d for each of %d ranks", rows, o.BatchSize, o.WorldSize)
	}
	o.BatchSize, o.ChunkSize = min(o.BatchSize, rows), min(cmp.Or(o.ChunkSize, 256), rows)
	o.WindowSize = min(cmp.Or(o.WindowSize, 64*o.ChunkSize), rows)
	l := &Loader{dev: dev, options: o, sources: list, rows: rows, batches: prim.CeilDiv(prim.CeilDiv(rows, o.WorldSize), o.BatchSize)}
	if o.DropLast {
		l.batches = rows / o.WorldSize / o.BatchSize
	}
	return l, nil
}

// Len returns the number of batches in an epoch.
func (l *Loader) Len() int {
	if l == nil {
		return 0
	}
	return l.batches
}

// Epoch iterates over the batches of one epoch, in which each row comes once. An error,
// such as that of ctx, is the last thing that it yields. However the loop ends, it leaves
// no goroutine running and no window on the device.
func (l *Loader) Epoch(ctx context.Context, epoch int) iter.Seq2[Batch, error] {
	return l.iterate(ctx, "Epoch", epoch, 0, epoch)
}

// From is Epoch from one of its batches on, and then through all later epochs until the
// loop breaks. The batches are those that a loop from the start would have come to.
func (l *Loader) From(ctx context.Context, epoch, index int) iter.Seq2[Batch, error] {
	return l.iterate(ctx, "From", epoch, index, math.MaxInt)
}

func (l *Loader) iterate(ctx context.Context, op string, epoch, index, lastEpoch int) iter.Seq2[Batch, error] {
	site := fault.Here()
	return func(yield func(Batch, error) bool) {
		var err error
		switch {
		case l.Len() == 0 || ctx == nil:
			err = fmt.Errorf("%w: the loader or the context is nil", ops.ErrDevice)
		case epoch < 0 || index < 0 || index > l.batches:
			err = fmt.Errorf("%w: batch %d of %d, in epoch %d", ops.ErrIndex, index, l.batches, epoch)
		default:
			err = l.consume(ctx, yield, func(ctx context.Context, windows chan<- *window) error {
				return l.produce(ctx, windows, epoch, index, lastEpoch)
			})
		}
		if err != nil {
			yield(Batch{}, site.Wrap(op, err))
		}
	}
}

// consume yields the batches of the windows that a goroutine produces. The channel has no
// buffer, so there are never more than two.
func (l *Loader) consume(ctx context.Context, yield func(Batch, error) bool, produce func(context.Context, chan<- *window) error) error {
	ahead, stop := context.WithCancel(ctx)
	windows := make(chan *window)
	var failure error
	go func() {
		defer close(windows)
		failure = produce(ahead, windows)
	}()
	current := &window{}
	defer func() {
		stop()
		current.release()
		for w := range windows {
			w.release()
		}
	}()
	for current = range windows {
		for index := current.first; index < current.end; index++ {
			if err := ctx.Err(); err != nil {
				return err
			} else if !yield(current.batch(index), nil) {
				return nil
			}
		}
		current.release()
	}
	return failure
}

func (l *Loader) produce(ctx context.Context, windows chan<- *window, epoch, index, lastEpoch int) error {
	r := reader{Loader: l, ctx: ctx, staging: cmp.Or(l.staging.Swap(nil), new([]byte))}
	defer l.staging.Store(r.staging)
	each := prim.CeilDiv(l.options.WindowSize, l.options.BatchSize)
	for ; ; epoch, index = epoch+1, 0 {
		o := l.order(epoch)
		for index < l.batches {
			start := index / each * each
			w := &window{Loader: l, epoch: epoch, first: index, end: min(start+each, l.batches), place: l.boundary(start)}
			if err := r.load(w, o); err != nil {
				w.release()
				return err
			}
			index = w.end
			windows <- w
		}
		if epoch == lastEpoch {
			return nil
		}
	}
}
