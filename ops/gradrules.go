package ops

import (
	"math"
	"slices"

	"github.com/lullgraph/lull/graph"
	"github.com/lullgraph/lull/internal/prim"
)

// rule is one primitive, y = op(in...), with g the gradient by y. Ties, zeros
// and NaN follow PyTorch.
type rule struct {
	op     prim.Op
	attr   []int
	scalar uint64
	in     []Tensor
	y, g   Tensor
	joined int // how much of a Concat's axis the inputs before next cover
	next   int
	custom []*graph.Node // the gradients of a prim.Custom
}

func newRule(s graph.Step, g Tensor) rule {
	op, attr, scalar, in := s.Primitive()
	r := rule{op: op, attr: attr, scalar: scalar, y: wrap(s.Node()), g: g, in: make([]Tensor, len(in), len(in)+1)}
	for i, n := range in {
		r.in[i] = wrap(n)
	}
	if op == prim.Custom && g.ok() {
		r.custom = s.Custom(g.node())
	}
	if len(in) == 1 && op.Info().Arity == 2 {
		r.in = append(r.in, wrap(in[0].Graph().Apply(prim.Const, in[0].DType(), nil, nil, scalar)))
	}
	return r
}

// gradient returns the gradient by input i, or the zero Tensor if it is zero.
// It is called with i ascending.
func (r *rule) gradient(i int) Tensor {
	if r.op == prim.Custom {
		if i == 0 {
			return Tensor{}
		}
		return wrap(r.custom[i-1])
	}
	switch r.op.Class() {
	case prim.Map:
		if len(r.in) == 1 {
			return r.unary()
		}
		return r.elementwise(i).sumTo(r.in[i].shape())
	case prim.View:
		return r.view()
	case prim.Reduce:
		return r.reduction()
	}
	return r.other(i)
}

func (r *rule) unary() Tensor {
	x, y, g := r.in[0], r.y, r.g
	switch r.op {
	case prim.Neg:
		return g.Neg()
	case prim.Abs:
		zero := x.lit(0)
		return g.Mul(x.Gt(zero).as(x.dtype()).Sub(x.Lt(zero).as(x.dtype())))
	case prim.Sqrt:
		return g.Div(y.Add(y))
	case prim.Exp:
		return g.Mul(y)
	case prim.Log:
		return g.Div(x)
	case prim.Sin:
		return g.Mul(x.Cos())
	case prim.Cos:
		return g.Mul(x.Sin().Neg())
	case prim.Tanh:
		return g.Mul(y.lit(1).Sub(y.Mul(y)))
	case prim.Erf:
		return g.Mul(x.Mul(x).Neg().Exp().Mul(x.lit(2 / math.SqrtPi)))
	case prim.Sigmoid:
		return g.Mul(y.lit(1).Sub(y)).Mul(y)
	case prim.Relu:
		zero := y.lit(0)
		return Where(y.Le(zero), zero, g)
	case prim.Cast:
		return g.as(x.dtype())
	}
	return Tensor{} // Floor and BitCast
}

// elementwise returns the gradient by input i, in the shape of y.
func (r *rule) elementwise(i int) Tensor {
	a, b, y, g := r.in[0], r.in[1], r.y, r.g
	switch op := r.op; {
	case op == prim.Add, op == prim.Sub && i == 0, op == prim.Mod && i == 0:
		return g
	case op == prim.Sub:
		return g.Neg()
	case op == prim.Mul:
		return g.Mul(r.in[1-i])
	case op == prim.Div && i == 0:
		return g.Div(b)
	case op == prim.Div:
		return g.Neg().Mul(y.Div(b))
	case op == prim.Mod:
		return g.Neg().Mul(a.FloorDiv(b))
	case op == prim.Pow && i == 0:
		return Where(b.Eq(b.lit(0)), g.lit(0), g.Mul(b.Mul(a.Pow(b.Sub(b.lit(1))))))
	case op == prim.Pow:
		zero := a.lit(0)
		return g.Mul(Where(a.Eq(zero).And(b.Ge(zero)), zero, y.Mul(a.Log())))
	case op == prim.Maximum, op == prim.Minimum:
		own, other := r.in[i], r.in[1-i]
		if op == prim.Minimum {
			own, other = other, own
		}
		return Where(own.Lt(other), g.lit(0), Where(a.Eq(b), g.Mul(g.lit(0.5)), g))
	case op == prim.Where && i == 1:
		return Where(a, g, g.lit(0))
	case op == prim.Where:
		return Where(a, g.lit(0), g)
	}
	return Tensor{} // FloorDiv
}

// sumTo adds t over the axes along which a tensor of the given shape was
// broadcast to it.
func (t Tensor) sumTo(shape []int) Tensor {
	if !t.ok() || slices.Equal(t.shape(), shape) {
		return t
	}
	var axes []int
	for axis, n := range withRank(shape, t.rank()) {
		if n != t.shape()[axis] {
			axes = append(axes, axis)
		}
	}
	if axes != nil {
		t = t.Sum(axes...)
	}
	return t.shaped(shape)
}

func (r *rule) view() Tensor {
	shape, g := r.in[0].shape(), r.g
	switch r.op {
	case prim.Permute:
		inverse := make([]int, len(r.attr))
		for i, axis := range r.attr {
			inverse[axis] = i
		}
		return g.permute(inverse)
	case prim.Expand:
		return g.sumTo(shape)
	case prim.Slice:
		return g.lit(0, shape...).combine(prim.Update, shape, r.attr, r.scalar, g)
	case prim.Window:
		return g.unwindow(shape, r.attr[0], r.attr[1], r.attr[2])
	case prim.Flip:
		return g.derive(prim.Flip, shape, r.attr, 0)
	}
	return g.shaped(shape)
}

func (r *rule) reduction() Tensor {
	x := r.in[0]
	kept := withDim(x.shape(), 1, r.attr...)
	g := r.g.shaped(kept)
	switch r.op {
	case prim.Sum:
		return g.derive(prim.Expand, x.shape(), nil, 0)
	case prim.Prod:
		return g.Mul(productOfOthers(x, r.attr))
	}
	// Tied extremes share the gradient evenly.
	wide := accumulator(x.dtype())
	hit := x.Eq(r.y.shaped(kept)).as(wide)
	return g.as(wide).Div(hit.reduceKeeping(prim.Sum, r.attr)).Mul(hit).as(x.dtype())
}

// productOfOthers returns at each position the product of the other elements
// over axes. It never divides, so zeros are right to every order.
func productOfOthers(x Tensor, axes []int) Tensor {
	if len(axes) == 0 || prim.Count(x.shape()) == 0 {
		return x.lit(1, x.shape()...)
	}
	others := siblingProducts(x, axes[0])
	return others.Mul(productOfOthers(x.reduceKeeping(prim.Prod, axes[:1]), axes[1:]))
}

// siblingProducts is productOfOthers along one axis. It pairs the two halves:
// the others of an element are its partner and the others of their product.
func siblingProducts(x Tensor, axis int) Tensor {
	n := x.Dim(axis)
	if n <= 1 {
		return x.lit(1, x.Shape()...)
	}
	half := (n + 1) / 2
	lo, hi := x.Slice(axis, 0, half), x.Slice(axis, half, n)
	padded := hi.Pad(axis, 0, n%2, 1)
	rest := siblingProducts(lo.Mul(padded), axis)
	return Concat(axis, padded.Mul(rest), lo.Mul(rest).Slice(axis, 0, n-half))
}

func (r *rule) other(i int) Tensor {
	x, g := r.in[i], r.g
	switch r.op {
	case prim.Transfer:
		return g.To(x.Device())
	case prim.Host:
		return misuse(ErrNoHistory, "Grad", "the result passes through an operation of OnHost that has no gradient; use WithGrad or Detach")
	case prim.MatMul:
		return r.matMul(i)
	}
	axis := r.attr[0]
	switch op := r.op; {
	case op == prim.Scan:
		return scanGradient(x, r.y, g, axis, prim.Op(r.attr[1]))
	case op == prim.Gather:
		return x.lit(0, x.shape()...).scatter(axis, r.in[1], g, prim.Sum)
	case op == prim.Scatter:
		return r.scatterGradient(i == 0)
	case op == prim.Update && i == 0:
		return g.combine(prim.Update, x.shape(), r.attr, r.scalar, g.lit(0, r.in[1].shape()...))
	case op == prim.Update:
		return g.derive(prim.Slice, x.shape(), r.attr, r.scalar)
	}
	for ; r.next < i; r.next++ {
		r.joined += r.in[r.next].shape()[axis]
	}
	return g.derive(prim.Slice, x.shape(), r.attr, uint64(r.joined))
}

func (r *rule) matMul(i int) Tensor {
	a, b, g := r.in[0], r.in[1], r.g
	if i == 0 {
		return g.MatMul(b.Transpose(-2, -1)).sumTo(a.shape())
	}
	if last := b.rank() - 1; last > 1 && prim.Count(b.shape()[:last-1]) == 1 {
		// One matrix served the whole batch, so one product sums over it.
		rows := prim.Count(a.shape()[:last])
		a, g = a.reshape([]int{rows, a.Dim(-1)}), g.reshape([]int{rows, g.Dim(-1)})
		return a.Transpose(0, 1).MatMul(g).reshape(b.shape())
	}
	return a.Transpose(-2, -1).MatMul(g).sumTo(b.shape())
}
