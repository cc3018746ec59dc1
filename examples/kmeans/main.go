// Command kmeans sorts handwritten digits into ten clusters without their
// labels. Each round is one transaction with several reads.
package main

import (
	"context"
	"io"
	"log"
	"os"
	"slices"

	_ "github.com/lullgraph/lull/backend/cuda" // use a GPU if there is one
	"github.com/lullgraph/lull/device"
	"github.com/lullgraph/lull/examples/internal/digits"
	"github.com/lullgraph/lull/ops"
	"github.com/lullgraph/lull/txn"
)

const (
	clusters  = 10
	maxRounds = 100
)

func main() {
	log.SetFlags(0)
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, w io.Writer) error {
	out := log.New(w, "", 0)
	dev, err := device.Open("")
	if err != nil {
		return err
	}
	defer dev.Close()
	out.Println("device", dev.Name())

	set, err := digits.Load(func(int) bool { return true })
	if err != nil {
		return err
	}
	x := ops.FromSlice(dev, set.Images, len(set.Labels), digits.Pixels)
	centres := ops.NewVar(x.Slice(0, 0, clusters))

	var assigned, sizes []int64
	for round, moved := 1, true; moved && round <= maxRounds; round++ {
		// The differences of every image from every centre are never stored.
		d := x.Unsqueeze(1).Sub(centres.Value())
		distances := d.Mul(d).Sum(-1)
		nearest := distances.ArgMin(-1)
		members := nearest.Unsqueeze(0).Eq(ops.Arange(dev, ops.Int64, clusters).Unsqueeze(1))
		counts := members.Sum(-1)
		means := members.Cast(ops.Float32).MatMul(x).Div(counts.Cast(ops.Float32).Unsqueeze(1))
		next := ops.Where(counts.GtScalar(0).Unsqueeze(1), means, centres.Value())

		var inertia float64
		err := txn.New().
			Read(distances.Min(-1).Sum(), &inertia).
			Read(next.Ne(centres.Value()).Any(), &moved).
			Read(nearest, &assigned).
			Read(counts, &sizes).
			Set(centres, next).
			Commit(ctx)
		if err != nil {
			return err
		}
		out.Printf("round %2d  inertia %.0f  sizes %v", round, inertia, sizes)
	}
	out.Printf("purity %.4f", purity(assigned, set.Labels))
	return nil
}

// purity returns the share of images that have their cluster's commonest label.
func purity(assigned, labels []int64) float64 {
	var counts [clusters][digits.Classes]int
	for i, cluster := range assigned {
		counts[cluster][labels[i]]++
	}
	agree := 0
	for _, row := range counts {
		agree += slices.Max(row[:])
	}
	return float64(agree) / float64(len(labels))
}
