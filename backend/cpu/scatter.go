package cpu

import (
	"slices"
	"unsafe"

	"github.com/lullgraph/lull/internal/hostmem"
	"github.com/lullgraph/lull/internal/kernel"
	"github.com/lullgraph/lull/internal/prim"
)

func newScatter(stage *kernel.Stage, n nest) *serial {
	s := &serial{nest: n, inner: len(n.extents) - 1}
	store := stage.Stores[0]
	update := stage.Values[store.Value]
	if axis := slices.Index(stage.Accesses[store.At].Strides, 1); axis >= 0 {
		s.inner = axis
	}
	s.except(s.inner)
	sc := scatter{s, stage.Combine, stage.Values[0].At, update.At, store.At, uintptr(store.Stride * update.DType.Size())}
	if update.DType == prim.Bool && sc.op == prim.Sum {
		sc.op = prim.Max
	}
	// A maximum of signed integers is always of Int64.
	switch d := update.DType; {
	case d == prim.Float32:
		s.line = scatterer[float32](sc)
	case d == prim.Float64:
		s.line = scatterer[float64](sc)
	case d == prim.Int64:
		s.line = scatterer[int64](sc)
	case d.Size() == 1:
		s.line = scatterer[uint8](sc)
	case d.Size() == 2:
		s.line = scatterer[uint16](sc)
	case d.Size() == 4:
		s.line = scatterer[uint32](sc)
	default:
		s.line = scatterer[uint64](sc)
	}
	return s
}

type scatter struct {
	*serial
	op              prim.Op
	index, from, to int // accesses
	stride          uintptr
}

func scatterer[T number](s scatter) func(*worker, int) error {
	return func(w *worker, n int) error {
		indices, src, dst := s.walk(w, s.index), s.walk(w, s.from), s.walk(w, s.to)
		for done := 0; done < n; done += pollPoints {
			if done > 0 {
				if err := w.args.Stopped(); err != nil {
					return err
				}
			}
			combineAt[T](s.op, dst.from(done), src.from(done), indices.from(done), min(pollPoints, n-done), s.stride)
		}
		return nil
	}
}

func combineAt[T number](op prim.Op, dst, src, indices line, n int, stride uintptr) {
	size := unsafe.Sizeof(T(0))
	switch sums := op == prim.Sum && src.step == size; {
	case sums && indices.step == 0 && dst.step == size:
		addRow(hostmem.Slice[T](dst.at+uintptr(*hostmem.At[int64](indices.at))*stride, n), hostmem.Slice[T](src.at, n))
	case sums && indices.step == 8 && dst.step == 0:
		addAt(dst.at, stride, hostmem.Slice[int64](indices.at, n), hostmem.Slice[T](src.at, n))
	default:
		for i := range n {
			total := hostmem.At[T](dst.from(i).at + uintptr(*hostmem.At[int64](indices.from(i).at))*stride)
			*total = combine(op, *total, *hostmem.At[T](src.from(i).at))
		}
	}
}

// addAt is so short that the processor has many of its cache misses in flight.
func addAt[T number](base, stride uintptr, indices []int64, terms []T) {
	for i, x := range terms[:len(indices)] {
		*hostmem.At[T](base + uintptr(indices[i])*stride) += x
	}
}

func addRow[T number](sums, terms []T) {
	for ; len(sums) >= 4 && len(terms) >= 4; sums, terms = sums[4:], terms[4:] {
		sums[0], sums[1], sums[2], sums[3] = sums[0]+terms[0], sums[1]+terms[1], sums[2]+terms[2], sums[3]+terms[3]
	}
	for i, x := range terms {
		sums[i] += x
	}
}
