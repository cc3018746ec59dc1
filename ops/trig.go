package ops

import (
	"math"

	"github.com/lullgraph/lull/internal/prim"
)

// Tan returns the tangent of floats, in radians.
func (t Tensor) Tan() Tensor {
	return t.elementary("Tan", func(x Tensor) Tensor {
		x = x.as(prim.Float64) // two errors of Float32 would add up to too much
		return x.Sin().Div(x.Cos())
	}, func(_, y, g Tensor) Tensor { return g.Mul(y.Square().Add(y.lit(1))) })
}

// atan2 reduces the angle to within π/8 of a multiple of π/4, where the Taylor
// series of the arc tangent is short enough.
func atan2(y, x Tensor) Tensor {
	a, b := y.Abs(), x.Abs()
	less, more := a.Minimum(b), a.Maximum(b)
	ratio := Where(less.Eq(more), more.Gt(x.lit(0)).as(prim.DType(x.DType())), less.Div(more))
	diagonal, one := ratio.Gt(x.lit(0.5)), x.lit(1)
	r := Where(diagonal, ratio.Sub(one).Div(ratio.Add(one)), ratio)
	z := r.Mul(r)
	angle := r.Sub(z.series(byWidth(x, 10, 24), func(i float64) float64 { return math.Pow(-1, i) / (2*i + 3) }).Mul(z).Mul(r))
	angle = Where(diagonal, angle.Add(x.lit(math.Pi/4)), angle)
	angle = Where(a.Gt(b), x.lit(math.Pi/2).Sub(angle), angle)
	return Where(x.SignBit(), x.lit(math.Pi).Sub(angle), angle).CopySign(y)
}

// Atan2 returns the angle of the point (u, t), between -π and π, for floats.
func (t Tensor) Atan2(u Tensor) Tensor {
	return t.elementary2("Atan2", u, atan2, func(y, x, _, g Tensor) (_, _ Tensor) {
		g = g.Div(x.Square().Add(y.Square()))
		return g.Mul(x), g.Mul(y).Neg()
	})
}

// Atan returns the inverse of Tan.
func (t Tensor) Atan() Tensor {
	return t.elementary("Atan", func(x Tensor) Tensor { return atan2(x, x.lit(1)) },
		func(x, _, g Tensor) Tensor { return g.Div(x.Square().Add(x.lit(1))) })
}

// otherSide returns √(1 - x²), without cancellation.
func otherSide(x Tensor) Tensor {
	one := x.lit(1)
	return one.Sub(x).Mul(one.Add(x)).Sqrt()
}

// Asin returns the inverse of Sin.
func (t Tensor) Asin() Tensor {
	return t.elementary("Asin", func(x Tensor) Tensor { return atan2(x, otherSide(x)) },
		func(x, _, g Tensor) Tensor { return g.Div(otherSide(x)) })
}

// Acos returns the inverse of Cos.
func (t Tensor) Acos() Tensor {
	return t.elementary("Acos", func(x Tensor) Tensor { return atan2(otherSide(x), x) },
		func(x, _, g Tensor) Tensor { return g.Neg().Div(otherSide(x)) })
}

// Hypot returns √(t² + u²) of floats, without overflow or underflow.
func (t Tensor) Hypot(u Tensor) Tensor {
	return t.elementary2("Hypot", u, func(a, b Tensor) Tensor {
		far, more := byWidth(a, 0x1p50, 0x1p400), a.Abs().Maximum(b.Abs())
		up := byWidth(a, 0x1p90, 0x1p600)
		scale := Where(more.Gt(a.lit(far)), a.lit(1/up), Where(more.Lt(a.lit(1/far)), a.lit(up), a.lit(1)))
		length := a.Mul(scale).Square().Add(b.Mul(scale).Square()).Sqrt().Div(scale)
		return Where(a.IsInf().Or(b.IsInf()), a.lit(math.Inf(1)), length)
	}, func(a, b, y, g Tensor) (_, _ Tensor) { return g.Mul(a.Div(y)), g.Mul(b.Div(y)) })
}
