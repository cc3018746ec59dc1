// Command digits trains a small network on handwritten digits, with one commit
// a step, and tests it on every fifth image.
package main

import (
	"context"
	"io"
	"log"
	"math"
	"os"
	"time"

	_ "github.com/lullgraph/lull/backend/cuda" // use a GPU if there is one
	"github.com/lullgraph/lull/device"
	"github.com/lullgraph/lull/examples/internal/digits"
	"github.com/lullgraph/lull/ops"
	"github.com/lullgraph/lull/txn"
)

const (
	hidden = 128
	steps  = 300
	rate   = 0.5
)

func main() {
	log.SetFlags(0)
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

// network has a weight and a bias for each of its two layers.
type network [4]*ops.Var

func newNetwork(dev *device.Device) network {
	random := ops.NewRand(dev, 1)
	weights := func(in, out int) *ops.Var {
		return ops.NewVar(random.Normal(ops.Float32, in, out).MulScalar(math.Sqrt(2 / float64(in))))
	}
	biases := func(out int) *ops.Var { return ops.NewVar(ops.Zeros(dev, ops.Float32, out)) }
	return network{weights(digits.Pixels, hidden), biases(hidden), weights(hidden, digits.Classes), biases(digits.Classes)}
}

func (n network) values() []ops.Tensor {
	return []ops.Tensor{n[0].Value(), n[1].Value(), n[2].Value(), n[3].Value()}
}

func (n network) logits(x ops.Tensor) ops.Tensor {
	p := n.values()
	return x.MatMul(p[0]).Add(p[1]).Relu().MatMul(p[2]).Add(p[3])
}

func accuracy(logits, labels ops.Tensor) ops.Tensor {
	return logits.ArgMax(-1).Eq(labels).Cast(ops.Float32).Mean()
}

func load(dev *device.Device, heldOut bool) (images, labels ops.Tensor, err error) {
	set, err := digits.Load(func(row int) bool { return row%5 == 0 == heldOut })
	return ops.FromSlice(dev, set.Images, len(set.Labels), digits.Pixels), ops.FromSlice(dev, set.Labels), err
}

func run(ctx context.Context, w io.Writer) error {
	out := log.New(w, "", 0)
	dev, err := device.Open("")
	if err != nil {
		return err
	}
	defer dev.Close()
	out.Println("device", dev.Name())
	if why := dev.Fallback(); why != nil {
		out.Println("a slower device is in use:", why)
	}

	x, labels, err := load(dev, false)
	if err != nil {
		return err
	}
	oneHot := labels.Unsqueeze(1).Eq(ops.Arange(dev, ops.Int64, digits.Classes)).Cast(ops.Float32)
	net, start := newNetwork(dev), time.Now()
	for step := 1; step <= steps; step++ {
		logits := net.logits(x) // nothing runs yet
		loss := logits.LogSoftmax(-1).Mul(oneHot).Sum(-1).Mean().Neg()

		var lossNow, right float32
		tx := txn.New().Read(loss, &lossNow).Read(accuracy(logits, labels), &right)
		for i, grad := range ops.Grad(loss, net.values()...) {
			tx.Set(net[i], net[i].Value().Sub(grad.MulScalar(rate)))
		}
		if err := tx.Commit(ctx); err != nil {
			return err
		}
		if step == 1 || step%50 == 0 {
			out.Printf("step %3d  loss %.4f  right in training %.3f", step, lossNow, right)
		}
	}
	stats := dev.Stats()
	out.Printf("%d commits in %v; %d kernels compiled", stats.Commits, time.Since(start).Round(time.Millisecond), stats.Compiles)

	if x, labels, err = load(dev, true); err != nil {
		return err
	}
	var right float32
	if err := txn.New().Read(accuracy(net.logits(x), labels), &right).Commit(ctx); err != nil {
		return err
	}
	out.Printf("accuracy %.4f", right)
	return nil
}
