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

// line is an address and the step to the next element.
type line struct{ at, step uintptr }

func (l line) from(i int) line { return line{l.at + uintptr(i)*l.step, l.step} }

// walk returns an access along the inner axis.
func (s *serial) walk(w *worker, access int) line {
	return line{w.addrs[access], uintptr(s.streams[access].stride(s.inner))}
}

func newCheck(stage *kernel.Stage, n nest) *serial {
	s := &serial{nest: n, inner: len(n.extents) - 1}
	s.except(s.inner)
	check := stage.Values[stage.Stores[0].Value]
	from, to, size := stage.Values[check.In[0]].At, stage.Stores[0].At, int64(check.Imm)
	s.line = func(w *worker, n int) error {
		src, dst := s.walk(w, from), s.walk(w, to)
		for i := range n {
			index := *hostmem.At[int64](src.from(i).at)
			if index < -size || index >= size {
				return &driver.IndexError{Check: check.In[1], Index: index, Size: size}
			}
			*hostmem.At[int64](dst.from(i).at) = index + index>>63&size
		}
		return nil
	}
	return s
}

type number interface {
	uint8 | uint16 | uint32 | uint64 | float32 | float64
}

// together is how many lines a scan sums at once.
const together = 256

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
	srcNext, dstNext := uintptr(s.streams[from].stride(across)), uintptr(s.streams[to].stride(across))
	return func(w *worker, n int) error {
		for first, lines := 0, w.extent(across); first < lines; first += together {
			src, dst := s.walk(w, from), s.walk(w, to)
			src.at, dst.at = src.at+uintptr(first)*srcNext, dst.at+uintptr(first)*dstNext
			sums := hostmem.Slice[Sum](w.passing, min(together, lines-first))
			clear(sums)
			for done := 0; done < n; done += pollPoints {
				if err := w.args.Stopped(); err != nil {
					return err
				}
				steps := min(pollPoints, n-done)
				if across < 0 {
					sums[0] = scanAlong[T](dst.from(done), src.from(done), steps, sums[0])
					continue
				}
				for i := range steps {
					scanAcross[T](line{dst.from(done + i).at, dstNext}, line{src.from(done + i).at, srcNext}, sums)
				}
			}
		}
		return nil
	}
}

// scanAlong converts four elements at a time, since Go's conversions would
// otherwise wait for each other's register.
func scanAlong[T, Sum number](dst, src line, n int, sum Sum) Sum {
	for ; n >= 4; n -= 4 {
		a, b, c, d := *hostmem.At[T](src.at), *hostmem.At[T](src.from(1).at), *hostmem.At[T](src.from(2).at), *hostmem.At[T](src.from(3).at)
		sumA := sum + Sum(a)
		sumB := sumA + Sum(b)
		sumC := sumB + Sum(c)
		sum = sumC + Sum(d)
		*hostmem.At[T](dst.at), *hostmem.At[T](dst.from(1).at) = T(sumA), T(sumB)
		*hostmem.At[T](dst.from(2).at), *hostmem.At[T](dst.from(3).at) = T(sumC), T(sum)
		src, dst = src.from(4), dst.from(4)
	}
	for i := range n {
		sum += Sum(*hostmem.At[T](src.from(i).at))
		*hostmem.At[T](dst.from(i).at) = T(sum)
	}
	return sum
}

func scanAcross[T, Sum number](dst, src line, sums []Sum) {
	for i := range sums {
		sums[i] += Sum(*hostmem.At[T](src.from(i).at))
		*hostmem.At[T](dst.from(i).at) = T(sums[i])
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
		indices, src, dst := s.walk(w, index), s.walk(w, from), s.walk(w, to)
		for done := 0; done < n; done += pollPoints {
			if done > 0 {
				if err := w.args.Stopped(); err != nil {
					return err
				}
			}
			addAt[T](dst.from(done), src.from(done), indices.from(done), min(pollPoints, n-done), stride, isBool)
		}
		return nil
	}
}

func addAt[T number](dst, src, indices line, n int, stride uintptr, isBool bool) {
	for i := range n {
		sum := hostmem.At[T](dst.from(i).at + uintptr(*hostmem.At[int64](indices.from(i).at))*stride)
		if *sum += *hostmem.At[T](src.from(i).at); isBool {
			*sum = min(*sum, 1)
		}
	}
}
