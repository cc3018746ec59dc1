package vec

import "math"

//go:generate python3 coefficients.py

var nan, inf = math.NaN(), math.Inf(1)

// formats describes F32 and F64.
var formats = [2]struct {
	fraction int     // bits
	bias     float64 // of the exponent
	whole    float64 // the least number with no fractional bits
	// Below reducible, three terms of π/2 leave enough bits of any remainder.
	reducible float64
	saturated float64 // from where tanh rounds to 1
}{
	F32: {23, 127, 1 << 23, 1 << 17, 10},
	F64: {52, 1023, 1 << 52, 1 << 30, 20},
}

// nearest rounds x·scale to a whole number n, and also returns a float whose low
// bits are those of n + bias.
func (x val) nearest(scale, bias float64) (n, biased val) {
	magic := x.k(1.5*formats[x.t].whole + bias)
	biased = x.mulAdd(x.k(scale), magic)
	return biased.sub(magic), biased
}

// reduceExp splits x into r + n·ln 2, for scaled. It clamps n to twice the range
// of an exponent, where the result is 0 or infinite.
func (x val) reduceExp() (high, n, biased val) {
	bias := formats[x.t].bias
	x = x.atLeast(-2 * bias * math.Ln2).atMost(1.5 * bias * math.Ln2)
	n, biased = x.nearest(math.Log2E, 2*bias)
	return n.mulSub(x.k(ln2[x.t][0]), x), n, biased
}

// scaled returns x·2ⁿ in two steps, so that it may overflow or be subnormal.
func (x val) scaled(biased val) val {
	fraction := formats[x.t].fraction
	first := biased.shr(1).shl(fraction)
	return x.mul(first).mul(biased.shl(fraction).int().sub(first))
}

func (x val) exp() val {
	r, n, biased := x.reduceExp()
	r = n.mulSub(x.k(ln2[x.t][1]), r)
	one := x.k(1)
	return r.poly(&expPoly).mulAdd(r, one).mulAdd(r, one).scaled(biased)
}

// tanh is m/(m+2) for m = exp(2|x|) − 1, which has no cancellation.
func (x val) tanh() val {
	f := formats[x.t]
	a := x.abs().atMost(f.saturated)
	a = a.add(a)
	n, biased := a.nearest(math.Log2E, f.bias)
	// One term of ln 2 is enough: as n grows, the result depends ever less on r.
	r := n.mulSub(x.k(ln2[x.t][0]), a)
	scale := biased.shl(f.fraction)
	m := r.poly(&expPoly).mulAdd(r.mul(r), r).mulAdd(scale, scale.sub(x.k(1)))
	return m.div(m.add(x.k(2))).or(x.sign())
}

func (x val) sigmoid() val {
	e, one := x.or(x.signBit()).exp(), x.k(1)
	return x.lt(x.k(0)).pick(e, one).div(one.add(e))
}

func (x val) erf() val {
	a := x.abs()
	near := a.mul(a).poly(&erfPoly).mulAdd(a, a)
	far := a.atMost(erfcEnd[x.t])
	u := far.sub(x.k(2)).div(far.add(x.k(2)))
	far = far.mul(far).neg().exp().mulSub(u.poly(&erfcPoly), x.k(1))
	return a.lt(x.k(1)).pick(near, far).or(x.sign())
}

// reduceLog splits a positive x into (1+f)·2ⁿ, with 1+f between √½ and √2.
func (x val) reduceLog() (f, n val) {
	format := formats[x.t]
	subnormal := x.lt(x.k(math.Ldexp(1, 1-int(format.bias))))
	normal := subnormal.pick(x.mul(x.k(format.whole)), x).int()
	one, root := x.k(1), x.k(math.Sqrt2/2)
	shifted := normal.add(one.int().sub(root))
	whole := x.k(format.whole)
	n = shifted.shr(format.fraction).or(whole).as(x.t).sub(x.k(format.whole + format.bias))
	f = shifted.and(normal.bits(1<<format.fraction - 1)).add(root).as(x.t).sub(one)
	return f, n.sub(x.k(float64(format.fraction)).and(subnormal))
}

// logOr returns y where x is positive and finite, and elsewhere the logarithm of x.
func (x val) logOr(y val) val {
	zero := x.k(0)
	y = x.lt(x.k(inf)).pick(y, x)
	return x.eq(zero).pick(x.k(-inf), x.lt(zero).pick(x.k(nan), y))
}

// log uses log(1+f) = 2·atanh(s) for s = f/(2+f), and 2s = f − s·f.
func (x val) log() val {
	f, n := x.reduceLog()
	s := f.div(f.add(x.k(2)))
	z := s.mul(s)
	small := s.mulSub(z.mulSub(z.poly(&logPoly), f), n.mul(x.k(ln2[x.t][1])))
	return x.logOr(n.mulAdd(x.k(ln2[x.t][0]), small.add(f)))
}

func (x val) sin() val { return x.abs().quarterTurns(0, sine).xor(x.sign()) }
func (x val) cos() val { return x.abs().quarterTurns(1, cosine) }

// quarterTurns returns sin(x + turns·π/2) for an x that is not negative.
func (x val) quarterTurns(turns float64, exact Exact) val {
	n, biased := x.nearest(2/math.Pi, turns)
	r := x
	for _, term := range halfPi[x.t] {
		r = n.mulSub(x.k(term), r)
	}
	z, quadrant := r.mul(r), biased.int()
	even := quadrant.and(quadrant.k(1)).eq(quadrant.k(0))
	y := even.pick(z.poly(&sinPoly).mulAdd(z.mul(r), r), z.poly(&cosPoly).mulAdd(z, x.k(1)))
	y = y.xor(quadrant.shl(8*x.t.Size() - 2).sign())
	return y.unless(x.k(formats[x.t].reducible).lt(x), exact, x, x)
}

// pow follows C's pow in its special cases.
func (x val) pow(y val) val {
	a, one := x.abs(), x.k(1)
	var p val
	if x.t == F32 {
		p = a.convert(F32ToF64, F64).log().mul(y.convert(F32ToF64, F64)).exp().convert(F64ToF32, F32)
	} else {
		p = a.powDouble(y)
	}
	p = a.eq(one).and(y.eq(y)).pick(one, p)
	whole, half := y.op(Floor).eq(y), y.mul(x.k(0.5))
	p = p.xor(x.sign().and(whole.and(half.op(Floor).ne(half))))
	p = x.lt(x.k(0)).and(a.lt(x.k(inf))).without(whole).pick(x.k(nan), p)
	for _, simple := range SimplePowers {
		p = y.eq(x.k(simple)).pick(x.simplePow(simple), p)
	}
	return x.eq(one).or(y.eq(x.k(0))).pick(one, p)
}

// SimplePowers are the exponents that cost little as a Lit. They give the same
// bits in any other form.
var SimplePowers = []float64{2, 3, 0.5}

func (x val) simplePow(y float64) val {
	switch y {
	case 2:
		return x.mul(x)
	case 3:
		return x.mul(x).mul(x)
	}
	return x.eq(x.k(-inf)).pick(x.k(inf), x.add(x.k(0)).op(Sqrt))
}

// pair is the unevaluated sum of two floats, which has twice the precision.
type pair struct{ hi, lo val }

// times returns x·y exactly.
func (x val) times(y val) pair {
	hi := x.mul(y)
	return pair{hi, x.mulAdd(y, hi.neg())}
}

// plus returns x+y exactly, if x is 0 or has the larger exponent.
func (x val) plus(y val) pair {
	hi := x.add(y)
	return pair{hi, x.sub(hi).add(y)}
}

func (p pair) mul(q pair) pair {
	product := p.hi.times(q.hi)
	return pair{product.hi, p.hi.mulAdd(q.lo, p.lo.mulAdd(q.hi, product.lo))}
}

func (p pair) add(q pair) pair {
	sum := p.hi.plus(q.hi)
	return pair{sum.hi, sum.lo.add(p.lo.add(q.lo))}
}

// powDouble returns exp(y·log x) for an x that is not negative. The logarithm
// has about 64 bits, since the exponential magnifies its error up to 700 times,
// and powers that a double holds come out exactly.
func (x val) powDouble(y val) val {
	f, n := x.reduceLog()
	divisor := x.k(2).plus(f)
	hi := f.div(divisor.hi)
	s := pair{hi, hi.mulSub(divisor.lo, hi.mulSub(divisor.hi, f)).div(divisor.hi)}
	z := s.mul(s)
	const twoThirds = 2.0 / 3
	series := x.k(twoThirds).plus(z.hi.mul(z.hi.poly(&logTailPoly)))
	series.lo = series.lo.add(x.k(twoThirds - 6004799503160661.0/(1<<53))) // what the double lacks
	log := pair{s.hi.add(s.hi), s.lo.add(s.lo)}.add(s.mul(z).mul(series))
	log = pair{n, x.k(0)}.mul(pair{x.k(ln2[F64][0]), x.k(ln2[F64][1])}).add(log)
	log = log.hi.plus(log.lo)

	t := x.logOr(log.hi).times(y)
	t.lo = log.lo.mulAdd(y, t.lo).and(t.hi.abs().lt(x.k(1000)).and(x.k(0).ne(y)))
	r, k, biased := t.hi.reduceExp()
	extra := k.mulSub(x.k(ln2[F64][1]), t.lo)
	e := x.k(1).plus(r)
	curve := r.mul(r).mul(r.poly(&expPoly))
	return e.hi.add(extra.mulAdd(e.hi.add(curve), e.lo).add(curve)).scaled(biased)
}
