package main

import (
	"fmt"

	"github.com/lullgraph/lull/ops"
)

// library has workloads of single operations, whose peer is PyTorch's own. The
// golden tests check their results.
var library = append(convolutions(), []workload{
	single("sort", 1, func(in []ops.Tensor) []ops.Tensor {
		order := in[0].ArgSort(0)
		return []ops.Tensor{in[0].TakeAlong(0, order), order}
	}, []int{1 << 22}),
	single("topk", 1, func(in []ops.Tensor) []ops.Tensor {
		values, indices := in[0].TopK(-1, 50)
		return []ops.Tensor{values, indices}
	}, []int{64, 50257}),
	single("cumsum", 1, func(in []ops.Tensor) []ops.Tensor { return one(in[0].CumSum(-1)) }, []int{4096, 1024}),
	single("embedding", 1, func(in []ops.Tensor) []ops.Tensor {
		rows := in[0].Take(0, in[1].Abs().MulScalar(1e6).Cast(ops.Int64).ModScalar(float64(in[0].Dim(0))))
		return []ops.Tensor{rows, ops.Grad(rows.Mul(in[2]).Sum(), in[0])[0]}
	}, []int{32768, 512}, []int{8192}, []int{8192, 512}),
}...)

func single(name string, target float64, build func([]ops.Tensor) []ops.Tensor, shapes ...[]int) workload {
	return workload{name: name, target: target, size: 1, large: 1, scale: 1, build: build, shapes: func(int) [][]int { return shapes }}
}

// convolutions returns the kinds that ResNet-18 has, on a batch of 16: each alone,
// and with both gradients. A name ends in the stride.
func convolutions() (all []workload) {
	const batch = 16
	for _, c := range []struct{ side, ins, outs, size, stride int }{
		{224, 3, 64, 7, 2}, {56, 64, 64, 3, 1}, {56, 64, 128, 3, 2}, {28, 128, 128, 3, 1}, {14, 256, 256, 3, 1}, {7, 512, 512, 3, 1},
	} {
		name, side := fmt.Sprintf("%d/%d", c.side, c.stride), c.side/c.stride
		x, w := []int{batch, c.ins, c.side, c.side}, []int{c.outs, c.ins, c.size, c.size}
		conv := func(in []ops.Tensor) ops.Tensor {
			return in[0].Conv(in[1], ops.ConvOptions{Stride: []int{c.stride}, Padding: []int{c.size / 2}})
		}
		all = append(all,
			single("conv"+name, 0.8, func(in []ops.Tensor) []ops.Tensor { return one(conv(in)) }, x, w),
			single("convgrad"+name, 0.8, func(in []ops.Tensor) []ops.Tensor {
				y := conv(in)
				if c.ins == 3 { // images have no gradient
					return append(ops.Grad(y.Mul(in[2]).Sum(), in[1]), y)
				}
				return append(ops.Grad(y.Mul(in[2]).Sum(), in[0], in[1]), y)
			}, x, w, []int{batch, c.outs, side, side}))
	}
	return all
}
