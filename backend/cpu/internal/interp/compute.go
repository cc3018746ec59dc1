package interp

import (
	"math"
	"unsafe"

	"github.com/x448/float16"

	"github.com/lullgraph/lull/backend/cpu/internal/vec"
)

type (
	float    interface{ float32 | float64 }
	signed   interface{ int32 | int64 }
	unsigned interface{ uint32 | uint64 }
	number   interface {
		float | signed | unsigned | uint8 | uint16
	}
)

// compute runs an instruction that touches no memory.
func compute(in *vec.Instr, dst *column, src [3]*column, n int) {
	for j := 1; j < len(src); j++ { // so that every operand can be sliced
		if src[j] == nil {
			src[j] = dst
		}
	}
	if src[0] == nil {
		src[0] = dst
	}
	switch {
	case in.Op >= vec.I32ToF32:
		conversion(in.Op, dst, src[0], n)
	case in.Op >= vec.And || in.Op <= vec.Slow || in.Op == vec.MinU || in.Op == vec.MaxU:
		if in.Type.Size() == 4 {
			bitwise[uint32](in, dst, src, n)
		} else {
			bitwise[uint64](in, dst, src, n)
		}
	case in.Type == vec.F32:
		if !arithmetic[float32, int32](in.Op, dst, src, n) {
			floating(in.Op, dst, src, n, mulAdd32)
		}
	case in.Type == vec.F64:
		if !arithmetic[float64, int64](in.Op, dst, src, n) {
			floating(in.Op, dst, src, n, mulAdd64)
		}
	case in.Type == vec.I32:
		arithmetic[int32, int32](in.Op, dst, src, n)
	default:
		arithmetic[int64, int64](in.Op, dst, src, n)
	}
}

func mask[M signed](set bool) M {
	var m M
	if set {
		m = -1
	}
	return m
}

// arithmetic runs what floats and integers share, and reports whether op is such.
func arithmetic[T float | signed, M signed](op vec.Op, dst *column, src [3]*column, n int) bool {
	d, m, a, b := view[T](dst, n), view[M](dst, n), view[T](src[0], n), view[T](src[1], n)
	switch op {
	case vec.Add:
		for i := range d {
			d[i] = a[i] + b[i]
		}
	case vec.Sub:
		for i := range d {
			d[i] = a[i] - b[i]
		}
	case vec.Mul:
		for i := range d {
			d[i] = a[i] * b[i]
		}
	case vec.Min, vec.Max:
		bits, x, y := m, view[M](src[0], n), view[M](src[1], n)
		if op == vec.Max {
			a, b = b, a
		}
		for i := range bits { // with no branch to mispredict
			bits[i] = y[i] ^ (x[i]^y[i])&mask[M](a[i] < b[i])
		}
	case vec.Eq:
		for i := range m {
			m[i] = mask[M](a[i] == b[i])
		}
	case vec.Ne:
		for i := range m {
			m[i] = mask[M](a[i] != b[i])
		}
	case vec.Lt:
		for i := range m {
			m[i] = mask[M](a[i] < b[i])
		}
	case vec.Le:
		for i := range m {
			m[i] = mask[M](a[i] <= b[i])
		}
	default:
		return false
	}
	return true
}

func floating[T float](op vec.Op, dst *column, src [3]*column, n int, mulAdd func(d, a, b, c []T, sign T)) {
	d, a, b := view[T](dst, n), view[T](src[0], n), view[T](src[1], n)
	switch op {
	case vec.Div:
		for i := range d {
			d[i] = a[i] / b[i]
		}
	case vec.Sqrt:
		for i := range d {
			d[i] = T(math.Sqrt(float64(a[i])))
		}
	case vec.Floor:
		for i := range d {
			d[i] = T(math.Floor(float64(a[i])))
		}
	case vec.Trunc:
		for i := range d {
			d[i] = T(math.Trunc(float64(a[i])))
		}
	case vec.MulAdd:
		mulAdd(d, a, b, view[T](src[2], n), 1)
	case vec.MulSub:
		mulAdd(d, a, b, view[T](src[2], n), -1)
	}
}

func mulAdd64(d, a, b, c []float64, sign float64) {
	for i := range d {
		d[i] = math.FMA(sign*a[i], b[i], c[i])
	}
}

// mulAdd32 rounds once, as the instruction does. The product is exact in a
// double. The sum may not be, which matters only if it lands on a tie between
// two singles; those have no bits set below the 29th.
func mulAdd32(d, a, b, c []float32, sign float32) {
	for i := range d {
		product, addend := float64(sign*a[i])*float64(b[i]), float64(c[i])
		sum := product + addend
		if bits := math.Float64bits(sum); bits&(1<<28-1) == 0 {
			part := sum - product
			if lost := (product - (sum - part)) + (addend - part); lost > 0 || lost < 0 {
				sum = math.Nextafter(sum, math.Copysign(math.Inf(1), lost))
			}
		}
		d[i] = float32(sum)
	}
}

func bitwise[T unsigned](in *vec.Instr, dst *column, src [3]*column, n int) {
	d, a, b, c := view[T](dst, n), view[T](src[0], n), view[T](src[1], n), view[T](src[2], n)
	shift := in.Imm & 63
	switch in.Op {
	case vec.Lane:
		for i := range d {
			d[i] = T(i)
		}
	case vec.Slow:
		for i := range d {
			if a[i] != 0 {
				d[i] = T(vec.Exact(in.Imm).Apply(in.Type, uint64(b[i]), uint64(c[i])))
			}
		}
	case vec.MinU:
		for i := range d {
			d[i] = min(a[i], b[i])
		}
	case vec.MaxU:
		for i := range d {
			d[i] = max(a[i], b[i])
		}
	case vec.And:
		for i := range d {
			d[i] = a[i] & b[i]
		}
	case vec.Or:
		for i := range d {
			d[i] = a[i] | b[i]
		}
	case vec.Xor:
		for i := range d {
			d[i] = a[i] ^ b[i]
		}
	case vec.AndNot:
		for i := range d {
			d[i] = b[i] &^ a[i]
		}
	case vec.Select:
		for i := range d {
			d[i] = b[i]&a[i] | c[i]&^a[i]
		}
	case vec.Shl:
		for i := range d {
			d[i] = a[i] << shift
		}
	case vec.Shr:
		for i := range d {
			d[i] = a[i] >> shift
		}
	case vec.Sar:
		for i := range d {
			d[i] = T(int32(a[i]) >> shift)
		}
	}
}

func convert[To, From number](dst []To, src []From) {
	for i, v := range src[:len(dst)] {
		dst[i] = To(v)
	}
}

func conversion(op vec.Op, dst, src *column, n int) {
	bits, singles := view[uint32](dst, n), view[float32](dst, n)
	switch op {
	case vec.I32ToF32:
		convert(singles, view[int32](src, n))
	case vec.I32ToF64:
		convert(view[float64](dst, n), view[int32](src, n))
	case vec.F32ToI32:
		convert(view[int32](dst, n), view[float32](src, n))
	case vec.F64ToI32:
		convert(view[int32](dst, n), view[float64](src, n))
	case vec.F32ToF64:
		convert(view[float64](dst, n), view[float32](src, n))
	case vec.F64ToF32:
		convert(singles, view[float64](src, n))
	case vec.SignExtend:
		convert(view[int64](dst, n), view[int32](src, n))
	case vec.ZeroExtend:
		convert(dst[:n], view[uint32](src, n))
	case vec.Narrow:
		convert(bits, src[:n])
	case vec.FromHalf:
		for i, v := range view[uint32](src, n) {
			singles[i] = float16.Frombits(uint16(v)).Float32()
		}
	case vec.ToHalf:
		for i, v := range view[float32](src, n) {
			bits[i] = uint32(float16.Fromfloat32(v).Bits())
		}
	case vec.RoundHalf:
		for i, v := range view[float32](src, n) {
			singles[i] = float16.Fromfloat32(v).Float32()
		}
	}
}

// fold combines n lanes at terms into those at sums.
func fold(r vec.Reducer, sums, terms unsafe.Pointer, n int) {
	switch isUnsigned := r.Op == vec.MinU || r.Op == vec.MaxU; {
	case isUnsigned && r.Type == vec.I32:
		combine[uint32](r.Op, sums, terms, n)
	case isUnsigned:
		combine[uint64](r.Op, sums, terms, n)
	case r.Type == vec.F32:
		combine[float32](r.Op, sums, terms, n)
	case r.Type == vec.F64:
		combine[float64](r.Op, sums, terms, n)
	case r.Type == vec.I32:
		combine[int32](r.Op, sums, terms, n)
	default:
		combine[int64](r.Op, sums, terms, n)
	}
}

func combine[T number](op vec.Op, sums, terms unsafe.Pointer, n int) {
	d, a := unsafe.Slice((*T)(sums), n), unsafe.Slice((*T)(terms), n)
	switch op {
	case vec.Add:
		for i := range d {
			d[i] += a[i]
		}
	case vec.Mul:
		for i := range d {
			d[i] *= a[i]
		}
	case vec.Min, vec.MinU:
		for i := range d {
			d[i] = min(d[i], a[i])
		}
	default:
		for i := range d {
			d[i] = max(d[i], a[i])
		}
	}
}
