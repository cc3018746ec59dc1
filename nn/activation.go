package nn

import (
	"math"

	"github.com/lullgraph/lull/ops"
)

// Relu, Sigmoid, Tanh and Softmax are methods of ops.Tensor.

// LeakyRelu returns x where it is positive, and slope·x elsewhere.
func LeakyRelu(x ops.Tensor, slope float64) ops.Tensor {
	return ops.Where(x.GtScalar(0), x, like(wide(x).MulScalar(slope), x))
}

// ELU returns x where it is positive, and alpha·(exp(x) - 1) elsewhere.
func ELU(x ops.Tensor, alpha float64) ops.Tensor {
	positive := x.GtScalar(0)
	return ops.Where(positive, x, like(wide(ops.Where(positive, x.Const(0), x)).Expm1().MulScalar(alpha), x))
}

// GELU returns x times the normal distribution function of x.
func GELU(x ops.Tensor) ops.Tensor {
	y := wide(x)
	return like(y.MulScalar(0.5).Mul(y.MulScalar(1/math.Sqrt2).Erf().AddScalar(1)), x)
}

// GELUTanh returns the approximation of GELU that GPT-2 uses.
func GELUTanh(x ops.Tensor) ops.Tensor {
	y := wide(x)
	inner := y.Square().MulScalar(0.044715).AddScalar(1).Mul(y).MulScalar(math.Sqrt(2 / math.Pi))
	return like(y.MulScalar(0.5).Mul(inner.Tanh().AddScalar(1)), x)
}

// SiLU returns x·Sigmoid(x).
func SiLU(x ops.Tensor) ops.Tensor { return like(wide(x).Mul(wide(x).Sigmoid()), x) }

// Softplus returns log(1 + exp(x)).
func Softplus(x ops.Tensor) ops.Tensor { return x.LogAddExp(x.Const(0)) }

// LogSigmoid returns the logarithm of Sigmoid, without its underflow.
func LogSigmoid(x ops.Tensor) ops.Tensor { return Softplus(x.Neg()).Neg() }
