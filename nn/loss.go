package nn

import (
	"slices"

	"github.com/lullgraph/lull/ops"
)

// paired returns f of a prediction and a target. It refuses shapes that only
// broadcast, such as (n, 1) and (n), which are nearly always a mistake.
func paired(op string, x, target ops.Tensor, f func(x, target ops.Tensor) ops.Tensor) ops.Tensor {
	switch bad, failed := carried(op, x, target); {
	case failed:
		return bad
	case x.DType() != target.DType():
		return misuse(ops.ErrDType, op, "%v and %v do not mix; convert one with Cast", x.DType(), target.DType())
	case !slices.Equal(x.Shape(), target.Shape()):
		return misuse(ops.ErrShape, op, "the target has shape %v, not %v", target.Shape(), x.Shape())
	}
	return like(f(wide(x), wide(target)), x)
}

// MSE returns the square of each error.
func MSE(x, target ops.Tensor) ops.Tensor {
	return paired("MSE", x, target, func(x, target ops.Tensor) ops.Tensor { return x.Sub(target).Square() })
}

// L1 returns the size of each error.
func L1(x, target ops.Tensor) ops.Tensor {
	return paired("L1", x, target, func(x, target ops.Tensor) ops.Tensor { return x.Sub(target).Abs() })
}

// Huber returns half the square of each error up to delta, and goes on linearly.
func Huber(x, target ops.Tensor, delta float64) ops.Tensor {
	if !(delta > 0) {
		return misuse(ops.ErrIndex, "Huber", "delta is %v, not positive", delta)
	}
	return paired("Huber", x, target, func(x, target ops.Tensor) ops.Tensor {
		size := x.Sub(target).Abs()
		return ops.Where(size.LtScalar(delta), size.Square().MulScalar(0.5), size.SubScalar(delta/2).MulScalar(delta))
	})
}

// BCE returns the cross-entropy of each probability with its target. As in PyTorch,
// logarithms stop at -100. BCEWithLogits is more accurate.
func BCE(p, target ops.Tensor) ops.Tensor {
	return paired("BCE", p, target, func(p, target ops.Tensor) ops.Tensor {
		logs := func(p ops.Tensor) (yes, no ops.Tensor) {
			return p.Log().MaximumScalar(-100), p.Neg().Log1p().MaximumScalar(-100)
		}
		yes, no := logs(p)
		return target.SubScalar(1).Mul(no).Sub(target.Mul(yes)).WithGrad(func(in []ops.Tensor, _, g ops.Tensor) []ops.Tensor {
			p, target := in[0], in[1]
			yes, no := logs(p)
			return []ops.Tensor{g.Mul(p.Sub(target)).Div(p.Neg().AddScalar(1).Mul(p).MaximumScalar(1e-12)), g.Mul(no.Sub(yes))}
		}, p, target)
	})
}

// BCEWithLogits returns BCE of Sigmoid(logits).
func BCEWithLogits(logits, target ops.Tensor) ops.Tensor {
	return paired("BCEWithLogits", logits, target, func(x, target ops.Tensor) ops.Tensor {
		return target.Neg().AddScalar(1).Mul(x).Sub(LogSigmoid(x))
	})
}

// KLDiv returns target·(log(target) - logP), and 0 where the target is.
func KLDiv(logP, target ops.Tensor) ops.Tensor {
	return paired("KLDiv", logP, target, func(logP, target ops.Tensor) ops.Tensor {
		none := target.EqScalar(0)
		return ops.Where(none, target.Const(0), target.Mul(ops.Where(none, target.Const(1), target).Log().Sub(logP)))
	})
}

// NLL returns minus the log-probability of each label. Classes are along axis 1, as
// in PyTorch, or along the only axis; labels has the other axes. A label outside
// them, a negative one too, fails the commit with ErrIndex.
func NLL(logP, labels ops.Tensor) ops.Tensor { return nll("NLL", logP, labels) }

func nll(op string, logP, labels ops.Tensor) ops.Tensor {
	if bad, failed := carried(op, logP, labels); failed {
		return bad
	}
	axis := min(rank(logP)-1, 1)
	if axis < 0 || !slices.Equal(slices.Delete(logP.Shape(), axis, axis+1), labels.Shape()) {
		return misuse(ops.ErrShape, op, "labels %v are not %v without its classes, which are axis 1", labels.Shape(), logP.Shape())
	}
	return logP.TakeAlong(axis, notNegative(op, labels, logP.Dim(axis)).Unsqueeze(axis)).Squeeze(axis).Neg()
}

// CrossEntropy returns NLL of the LogSoftmax of logits. In place of labels, target
// may have a probability for each logit.
func CrossEntropy(logits, target ops.Tensor) ops.Tensor {
	axis := min(rank(logits)-1, 1)
	if target.DType() != logits.DType() {
		return nll("CrossEntropy", logits.LogSoftmax(axis), target)
	}
	return paired("CrossEntropy", logits, target, func(x, target ops.Tensor) ops.Tensor { return x.LogSoftmax(axis).Mul(target).Sum(axis).Neg() })
}
