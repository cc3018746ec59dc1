package cpu

import (
	"unsafe"

	"github.com/lullgraph/lull/internal/hostmem"
	"github.com/lullgraph/lull/internal/kernel"
	"github.com/lullgraph/lull/internal/prim"
)

type number interface {
	uint8 | uint16 | uint32 | uint64 | int64 | float32 | float64
}

// combine applies a reduction, or prim.Update.
func combine[T number](op prim.Op, total, x T) T {
	switch op {
	case prim.Sum:
		return total + x
	case prim.Prod:
		return total * x
	case prim.Max:
		return max(total, x)
	case prim.Min:
		return min(total, x)
	}
	return x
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
		s.line = scanner[float32, float64](s, stage.Combine, from, to, across)
	case prim.Float64:
		s.line = scanner[float64, float64](s, stage.Combine, from, to, across)
	case prim.Int64:
		s.line = scanner[int64, int64](s, stage.Combine, from, to, across)
	default:
		s.line = scanner[uint64, uint64](s, stage.Combine, from, to, across)
	}
	return s
}

// scanner sums lines that lie side by side, along axis across, together.
func scanner[T, Sum number](s *serial, op prim.Op, from, to, across int) func(*worker, int) error {
	srcNext, dstNext := uintptr(s.streams[from].stride(across)), uintptr(s.streams[to].stride(across))
	return func(w *worker, n int) error {
		for first, lines := 0, w.extent(across); first < lines; first += together {
			src, dst := s.walk(w, from), s.walk(w, to)
			src.at, dst.at = src.at+uintptr(first)*srcNext, dst.at+uintptr(first)*dstNext
			sums := hostmem.Slice[Sum](w.passing, min(together, lines-first))
			for i := range sums {
				sums[i] = Sum(*hostmem.At[T](line{src.at, srcNext}.from(i).at))
				*hostmem.At[T](line{dst.at, dstNext}.from(i).at) = T(sums[i])
			}
			for done := 1; done < n; done += pollPoints {
				if err := w.args.Stopped(); err != nil {
					return err
				}
				steps := min(pollPoints, n-done)
				if across < 0 {
					sums[0] = scanAlong[T](op, dst.from(done), src.from(done), steps, sums[0])
					continue
				}
				for i := range steps {
					scanAcross[T](op, line{dst.from(done + i).at, dstNext}, line{src.from(done + i).at, srcNext}, sums)
				}
			}
		}
		return nil
	}
}

// scanAlong adds four elements to each other before it adds them to the sum, since
// each addition to that waits for the one before.
func scanAlong[T, Sum number](op prim.Op, dst, src line, n int, sum Sum) Sum {
	if size := unsafe.Sizeof(T(0)); op == prim.Sum && src.step == size && dst.step == size {
		for ; n >= 4; n, src.at, dst.at = n-4, src.at+4*size, dst.at+4*size {
			in, out := hostmem.At[[4]T](src.at), hostmem.At[[4]T](dst.at)
			a, b, c, d := Sum(in[0]), Sum(in[1]), Sum(in[2]), Sum(in[3])
			b += a
			c += b
			d += c
			out[0], out[1], out[2], out[3] = T(sum+a), T(sum+b), T(sum+c), T(sum+d)
			sum += d
		}
	}
	for i := range n {
		sum = combine(op, sum, Sum(*hostmem.At[T](src.from(i).at)))
		*hostmem.At[T](dst.from(i).at) = T(sum)
	}
	return sum
}

func scanAcross[T, Sum number](op prim.Op, dst, src line, sums []Sum) {
	for i := range sums {
		sums[i] = combine(op, sums[i], Sum(*hostmem.At[T](src.from(i).at)))
		*hostmem.At[T](dst.from(i).at) = T(sums[i])
	}
}
