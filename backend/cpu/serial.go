package cpu

import (
	"slices"

	"github.com/lullgraph/lull/internal/driver"
	"github.com/lullgraph/lull/internal/hostmem"
	"github.com/lullgraph/lull/internal/kernel"
	"github.com/lullgraph/lull/internal/prim"
)

// serial is a stage whose points depend on each other or may fail. It is plain
// Go on every device.
type serial struct {
	nest
	inner int // the axis that line covers, or -1
	line  func(w *worker, n int) error
}

// pollPoints is how many points pass between looks at the context.
const pollPoints = 1 << 16

func (s *serial) run(w *worker) error {
	w.enter(&s.nest)
	n, since := w.extent(s.inner), 0
	for more := true; more; more = w.next(&s.nest) {
		if err := s.line(w, n); err != nil {
			return err
		}
		if since += n; since > pollPoints {
			if err := w.args.Stopped(); err != nil {
				return err
			}
			since = 0
		}
	}
	return nil
}

// walk returns where an access is and how it moves along the inner axis.
func (s *serial) walk(w *worker, access int) (at, step uintptr) {
	return w.addrs[access], uintptr(s.streams[access].stride(s.inner))
}

func newCheck(stage *kernel.Stage, n nest) *serial {
	s := &serial{nest: n, inner: len(n.extents) - 1}
	s.except(s.inner)
	check := stage.Values[stage.Stores[0].Value]
	from, to, size := stage.Values[check.In[0]].At, stage.Stores[0].At, int64(check.Imm)
	s.line = func(w *worker, n int) error {
		src, srcStep := s.walk(w, from)
		dst, dstStep := s.walk(w, to)
		for range n {
			index := *hostmem.At[int64](src)
			if index < -size || index >= size {
				return &driver.IndexError{Check: check.In[1], Index: index, Size: size}
			}
			*hostmem.At[int64](dst) = index + index>>63&size
			src, dst = src+srcStep, dst+dstStep
		}
		return nil
	}
	return s
}

type number interface {
	uint8 | uint16 | uint32 | uint64 | float32 | float64
}

func newScan(stage *kernel.Stage, n nest) *serial {
	s := &serial{nest: n, inner: stage.Parallel}
	from, to := stage.Values[0].At, stage.Stores[0].At
	across := stage.Parallel - 1
	if across < 0 || n.streams[to].strides[across] > n.streams[to].strides[s.inner] {
		across = -1
	}
	s.except(s.inner, across)
	switch stage.Values[0].DType {
	case prim.Float32: // a running sum is too long for its own type
		s.line = scanner[float32, float64](s, from, to, across)
	case prim.Float64:
		s.line = scanner[float64, float64](s, from, to, across)
	default:
		s.line = scanner[uint64, uint64](s, from, to, across)
	}
	return s
}

// scanner sums lines that lie side by side, along axis across, together.
func scanner[T, Sum number](s *serial, from, to, across int) func(*worker, int) error {
	const together = 256
	srcNext, dstNext := uintptr(s.streams[from].stride(across)), uintptr(s.streams[to].stride(across))
	return func(w *worker, n int) error {
		for first, lines := 0, w.extent(across); first < lines; first += together {
			src, srcStep := s.walk(w, from)
			dst, dstStep := s.walk(w, to)
			src, dst = src+uintptr(first)*srcNext, dst+uintptr(first)*dstNext
			var sum Sum
			var sums []Sum
			if across >= 0 {
				sums = make([]Sum, together)[:min(together, lines-first)]
			}
			for i := 1; i <= n; i++ {
				if across < 0 {
					sum += Sum(*hostmem.At[T](src))
					*hostmem.At[T](dst) = T(sum)
				}
				for j := range sums {
					sums[j] += Sum(*hostmem.At[T](src + uintptr(j)*srcNext))
					*hostmem.At[T](dst + uintptr(j)*dstNext) = T(sums[j])
				}
				if src, dst = src+srcStep, dst+dstStep; i%pollPoints == 0 {
					if err := w.args.Stopped(); err != nil {
						return err
					}
				}
			}
		}
		return nil
	}
}

func newScatter(stage *kernel.Stage, n nest) *serial {
	s := &serial{nest: n, inner: len(n.extents) - 1}
	store := stage.Stores[0]
	update := stage.Values[store.Value]
	if axis := slices.Index(stage.Accesses[store.At].Strides, 1); axis >= 0 {
		s.inner = axis
	}
	s.except(s.inner)
	index, stride := stage.Values[0].At, uintptr(store.Stride*update.DType.Size())
	switch d := update.DType; {
	case d == prim.Float32:
		s.line = adder[float32](s, index, update.At, store.At, stride, false)
	case d == prim.Float64:
		s.line = adder[float64](s, index, update.At, store.At, stride, false)
	case d.Size() == 1:
		s.line = adder[uint8](s, index, update.At, store.At, stride, d == prim.Bool)
	case d.Size() == 2:
		s.line = adder[uint16](s, index, update.At, store.At, stride, false)
	case d.Size() == 4:
		s.line = adder[uint32](s, index, update.At, store.At, stride, false)
	default:
		s.line = adder[uint64](s, index, update.At, store.At, stride, false)
	}
	return s
}

func adder[T number](s *serial, index, from, to int, stride uintptr, isBool bool) func(*worker, int) error {
	return func(w *worker, n int) error {
		at, atStep := s.walk(w, index)
		src, srcStep := s.walk(w, from)
		dst, dstStep := s.walk(w, to)
		for i := 1; i <= n; i++ {
			sum := hostmem.At[T](dst + uintptr(*hostmem.At[int64](at))*stride)
			if *sum += *hostmem.At[T](src); isBool {
				*sum = min(*sum, 1)
			}
			if at, src, dst = at+atStep, src+srcStep, dst+dstStep; i%pollPoints == 0 {
				if err := w.args.Stopped(); err != nil {
					return err
				}
			}
		}
		return nil
	}
}
