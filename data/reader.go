package data

import (
	"context"
	"fmt"
	"math"
	"runtime"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/lullgraph/lull/device"
	"github.com/lullgraph/lull/graph"
	"github.com/lullgraph/lull/internal/fault"
	"github.com/lullgraph/lull/internal/handle"
	"github.com/lullgraph/lull/internal/hostmem"
	"github.com/lullgraph/lull/internal/prim"
	"github.com/lullgraph/lull/ops"
)

// reader loads windows, one at a time.
type reader struct {
	*Loader
	ctx     context.Context
	staging *[]byte
}

// minReaders keeps some reads in flight for a disk's sake, however few the cores.
const minReaders = 4

// bookkeeping is about the bytes that the host needs for each row of a window.
const bookkeeping = 64

func (r *reader) load(w *window, o order) (err error) {
	end := r.boundary(w.end)
	if int64(end-w.place) > hostmem.Total()/2/bookkeeping {
		return fmt.Errorf("%w: a window of %d rows; lower WindowSize", device.ErrOutOfMemory, end-w.place)
	}
	ranges := o.ranges(w.place, end)
	w.picks, w.positions = o.shuffled(w.place, end-w.place), make([]int, end-w.place)
	var rows []int
	for _, each := range ranges {
		for row := each.start; row < each.stop; row++ {
			rows = append(rows, row)
		}
	}
	for i, pick := range w.picks {
		w.positions[i] = rows[pick]
	}
	if w.picked, err = upload(r, w, prim.Int64, w.picks); err != nil {
		return err
	}
	w.parts = make([]part, len(r.sources))
	for i, s := range r.sources {
		if s.sparse != nil {
			err = r.loadSparse(w, &w.parts[i], s.sparse, ranges)
		} else {
			w.parts[i].values, err = r.gather(w, s, ranges, len(rows))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) loadSparse(w *window, p *part, m *sparse, ranges []rowRange) (err error) {
	bounds := make([][]int64, len(ranges))
	if err := r.each(len(ranges), func(i int) (err error) {
		bounds[i], err = m.bounds(ranges[i].start, ranges[i].stop)
		return err
	}); err != nil {
		return err
	}
	var starts []int64
	var entries []rowRange
	var count, longest int64
	for _, b := range bounds {
		for row := range len(b) - 1 {
			length := b[row+1] - b[row]
			starts, p.counts = append(starts, count), append(p.counts, int32(length))
			count, longest = count+length, max(longest, length)
		}
		entries = append(entries, rowRange{int(b[0]), int(b[len(b)-1])})
	}
	if longest > math.MaxInt32/2 {
		return fault.Damaged("a sparse row has %d elements", longest)
	}
	room := padded(int(count) + padded(int(longest)))
	if p.values, err = r.gather(w, m.values, entries, room); err != nil {
		return err
	} else if p.columns, err = r.gather(w, m.columns, entries, room); err != nil {
		return err
	} else if p.starts, err = upload(r, w, prim.Int64, starts); err != nil {
		return err
	}
	p.lengths, err = upload(r, w, prim.Int32, p.counts)
	return err
}

// gather returns a tensor of some rows: those of the ranges, and then zeros.
func (r *reader) gather(w *window, s *source, ranges []rowRange, rows int) (ops.Tensor, error) {
	return r.stage(w, s.dtype, append([]int{rows}, s.shape[1:]...), func(data []byte) error {
		pieces := make([][]byte, len(ranges))
		for i, each := range ranges {
			size := (each.stop - each.start) * s.rowBytes()
			pieces[i], data = data[:size:size], data[size:]
		}
		clear(data)
		return r.each(len(ranges), func(i int) error {
			err := s.ReadRows(pieces[i], ranges[i].start, ranges[i].stop)
			for j := 0; s.dtype == prim.Bool && j < len(pieces[i]); j++ {
				pieces[i][j] = min(pieces[i][j], 1)
			}
			return err
		})
	})
}

func upload[T int32 | int64](r *reader, w *window, dtype prim.DType, list []T) (ops.Tensor, error) {
	return r.stage(w, dtype, []int{len(list)}, func(data []byte) error {
		copy(data, bytesOf(list))
		return nil
	})
}

// stage returns a tensor that the window holds. On the CPU, fill writes straight to it.
func (r *reader) stage(w *window, dtype prim.DType, shape []int, fill func([]byte) error) (ops.Tensor, error) {
	g := (*graph.Graph)(r.dev)
	if err := r.ctx.Err(); err != nil {
		return ops.Tensor{}, err
	} else if !prim.Fits(shape) || int64(prim.Count(shape))*int64(dtype.Size()) > hostmem.Total()/2 { // Go's heap running out is fatal
		return ops.Tensor{}, fmt.Errorf("%w: a window of %v %v is over half of the host's memory; lower WindowSize", device.ErrOutOfMemory, dtype, shape)
	}
	size := prim.Count(shape) * dtype.Size()
	n, err := g.Stage(dtype, shape, func() []byte {
		if len(*r.staging) < size {
			*r.staging = g.Runner().Backend().HostBuffer(padded(size))
		}
		return (*r.staging)[:size]
	}, fill)
	if err != nil {
		return ops.Tensor{}, err
	}
	w.held = append(w.held, ops.Tensor(handle.Of(n)))
	return w.held[len(w.held)-1], nil
}

// each calls f for the numbers below n, concurrently, until one fails or the context ends.
func (r *reader) each(n int, f func(i int) error) error {
	group, ctx := errgroup.WithContext(r.ctx)
	var next atomic.Int64
	for range min(n, max(runtime.GOMAXPROCS(0), minReaders)) {
		group.Go(func() (err error) {
			for i := int(next.Add(1)) - 1; i < n && err == nil; i = int(next.Add(1)) - 1 {
				if err = ctx.Err(); err == nil {
					err = f(i)
				}
			}
			return err
		})
	}
	return group.Wait()
}
