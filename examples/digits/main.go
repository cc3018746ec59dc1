// Command digits trains a small network on handwritten digits, with one commit
// a step, and tests it on every fifth image.
package main

import (
	"context"
	"io"
	"log"
	"os"
	"time"

	_ "github.com/lullgraph/lull/backend/cuda" // use a GPU if there is one
	"github.com/lullgraph/lull/device"
	"github.com/lullgraph/lull/examples/internal/digits"
	"github.com/lullgraph/lull/nn"
	"github.com/lullgraph/lull/ops"
	"github.com/lullgraph/lull/txn"
)

const (
	hidden   = 128
	steps    = 100
	rate     = 0.5
	momentum = 0.9
)

func main() {
	log.SetFlags(0)
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

type network struct{ Hidden, Output *nn.Linear }

func newNetwork(dev *device.Device) network {
	random := ops.NewRand(dev, 1)
	return network{nn.NewLinear(random, ops.Float32, digits.Pixels, hidden), nn.NewLinear(random, ops.Float32, hidden, digits.Classes)}
}

func (n network) logits(x ops.Tensor) ops.Tensor { return n.Output.Forward(n.Hidden.Forward(x).Relu()) }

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
	net, start := newNetwork(dev), time.Now()
	sgd := nn.NewSGD(nn.Parameters(net), rate, momentum)
	for step := 1; step <= steps; step++ {
		logits := net.logits(x) // nothing runs yet
		loss := nn.CrossEntropy(logits, labels).Mean()
		update := nn.NewStep(nil)
		update.Minimize(sgd, loss)

		var lossNow, right float32
		if err := update.Txn().Read(loss, &lossNow).Read(accuracy(logits, labels), &right).Commit(ctx); err != nil {
			return err
		}
		if step == 1 || step%20 == 0 {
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
