package vec

import (
	"math"
	"math/big"
	"math/bits"
	"sync"
)

// Exact is a scalar function for the rare operands that a vector formula does
// not cover. Machine code only reports that it met one, and the interpreter
// then runs the call again.
type Exact uint8

const (
	divSigned Exact = iota
	divUnsigned
	powSigned
	powUnsigned
	floatMod
	sine
	cosine
)

// Apply returns f of two lanes of type t.
func (f Exact) Apply(t Type, a, b uint64) uint64 {
	switch t {
	case F32:
		x, y := math.Float32frombits(uint32(a)), math.Float32frombits(uint32(b))
		return uint64(math.Float32bits(float32(f.float(float64(x), float64(y)))))
	case F64:
		return math.Float64bits(f.float(math.Float64frombits(a), math.Float64frombits(b)))
	case I32:
		if f == powSigned {
			a, b = uint64(int32(a)), uint64(int32(b))
		}
	}
	x, y := int64(a), int64(b)
	switch {
	case f == powSigned && y < 0 && x != 1 && x != -1:
		return 0
	case f == powSigned || f == powUnsigned:
		power := uint64(1)
		for ; b > 0; a, b = a*a, b>>1 {
			if b&1 != 0 {
				power *= a
			}
		}
		return power
	case b == 0:
		return 0
	case f == divUnsigned:
		return a / b
	case x%y != 0 && (x < 0) != (y < 0):
		return uint64(x/y - 1)
	}
	return uint64(x / y)
}

func (f Exact) float(x, y float64) float64 {
	if f == floatMod {
		return math.Mod(x, y)
	}
	if math.IsInf(x, 0) {
		return nan
	}
	quadrant, r := reduceHuge(x)
	if f == cosine {
		quadrant++
	}
	s, c := math.Sincos(r)
	return [...]float64{s, c, -s, -c}[quadrant%4]
}

// reduceHuge splits an x of at least 1 into r + quadrant·π/2, by Payne and
// Hanek's method: it multiplies only by the bits of 2/π that matter modulo 4.
// Package math loses the relative accuracy of a remainder just below 0.
func reduceHuge(x float64) (quadrant uint64, r float64) {
	fraction, exponent := math.Frexp(x)
	mantissa := uint64(math.Ldexp(fraction, 53))
	// The window begins with the bit that gives the product a weight of 2.
	first, table := exponent-53-2+64, twoOverPi()
	window := func(i int) uint64 {
		at, shift := first/64+i, first%64
		return table[at]<<shift | table[at+1]>>(64-shift)
	}
	carry, low := bits.Mul64(mantissa, window(2))
	high, middle := bits.Mul64(mantissa, window(1))
	middle, carry = bits.Add64(middle, carry, 0)
	high += mantissa*window(0) + carry

	quadrant = (high + 1<<61) >> 62
	high, middle = high<<2|middle>>62, middle<<2|low>>62
	sign := 1.0
	if int64(high) < 0 {
		sign, high, middle = -1, ^high, ^middle
	}
	return quadrant, sign * (float64(high) + math.Ldexp(float64(middle), -64)) * (math.Pi / 2 / (1 << 64))
}

// twoOverPi returns the bits of 2/π after a word of zeros, from Machin's formula.
var twoOverPi = sync.OnceValue(func() []uint64 {
	const words = 21
	const precision = 64 * (words + 1)
	arccot := func(n, factor int64) *big.Int {
		sum, power := new(big.Int), new(big.Int).Lsh(big.NewInt(factor), precision)
		power.Quo(power, big.NewInt(n))
		for k := int64(1); power.Sign() != 0; k += 2 {
			sum.Add(sum, new(big.Int).Quo(power, big.NewInt(k)))
			power.Quo(power, big.NewInt(-n*n))
		}
		return sum
	}
	pi := new(big.Int).Sub(arccot(5, 16), arccot(239, 4))
	ratio := new(big.Int).Lsh(big.NewInt(2), precision+64*(words-1))
	ratio.Quo(ratio, pi)
	table := make([]uint64, words)
	for i, b := range ratio.FillBytes(make([]byte, 8*words)) {
		table[i/8] = table[i/8]<<8 | uint64(b)
	}
	return table
})
