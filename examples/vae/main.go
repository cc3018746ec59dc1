// Command vae trains a variational autoencoder on the rows of a matrix, and clusters their
// codes. It writes clusters.tsv, loss.svg, meter.jsonl and a checkpoint to a folder, and a
// later run goes on from that checkpoint.
//
//	go run ./examples/vae                      # handwritten digits
//	go run ./examples/vae -data matrix.npy -k 50 -out matrix-vae
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"path/filepath"

	_ "github.com/lullgraph/lull/backend/cuda" // use a GPU if there is one
	"github.com/lullgraph/lull/data"
	"github.com/lullgraph/lull/device"
	"github.com/lullgraph/lull/examples/internal/digits"
)

type settings struct {
	data, out        string
	epochs, batch, k int
	trace            bool
}

func main() {
	var s settings
	flag.StringVar(&s.data, "data", "", "a .npy file or a Zarr folder with a matrix, in place of the digits")
	flag.StringVar(&s.out, "out", "vae-out", "the folder for results")
	flag.IntVar(&s.epochs, "epochs", 60, "the number of epochs, with those that the checkpoint has")
	flag.IntVar(&s.batch, "batch", 256, "the rows in a batch")
	flag.IntVar(&s.k, "k", digits.Classes, "the number of clusters")
	flag.BoolVar(&s.trace, "trace", false, "also write plan.dot and trace.json, and print the most costly kernels")
	flag.Parse()
	log.SetFlags(0)
	if flag.NArg() > 0 {
		log.Fatalf("%q is no flag; a matrix follows -data", flag.Arg(0))
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, s, os.Stdout)
	if stop(); err != nil {
		log.Fatal(err)
	}
}

// load returns the matrix, and for the digits their labels.
func load(path string) (data.Source, []int64, error) {
	if path != "" {
		source, err := data.Open(path)
		return source, nil, err
	}
	set, err := digits.Load(func(int) bool { return true })
	if err != nil {
		return nil, nil, err
	}
	source, err := data.FromSlice(set.Images, len(set.Labels), digits.Pixels)
	return source, set.Labels, err
}

func run(ctx context.Context, s settings, w io.Writer) error {
	source, labels, err := load(s.data)
	if err != nil {
		return err
	}
	switch shape := source.Shape(); {
	case len(shape) != 2 || shape[0] < 2 || shape[1] < 1:
		return fmt.Errorf("%s has shape %v, and is no matrix of two rows or more", s.data, shape)
	case s.k < 1 || s.k > shape[0] || s.batch < 2 || s.epochs < 1:
		return fmt.Errorf("-k must be from 1 to the %d rows, -batch 2 or more, and -epochs 1 or more", shape[0])
	}
	var options []device.Option
	if s.trace {
		options = append(options, device.Lines())
	}
	dev, err := device.Open("", options...)
	if err != nil {
		return err
	}
	defer dev.Close()
	if err := os.MkdirAll(s.out, 0o777); err != nil {
		return err
	}
	j := job{settings: s, dev: dev, source: source, log: log.New(w, "", 0)}
	j.log.Printf("device %s; %d rows of %d columns", dev.Name(), source.Shape()[0], source.Shape()[1])
	if err := j.train(ctx); err != nil {
		return err
	}
	if err := plotLosses(j.path("loss.svg"), j.history); err != nil {
		return err
	}
	clusters, err := j.cluster(ctx)
	if err != nil {
		return err
	}
	j.log.Println("wrote", j.path("clusters.tsv"), "and", j.path("loss.svg"))
	if labels != nil {
		j.log.Printf("purity %.3f", purity(clusters, labels))
	}
	return nil
}

func (s settings) path(name string) string { return filepath.Join(s.out, name) }

// purity returns the share of rows that have the commonest label of their cluster.
func purity(clusters, labels []int64) float64 {
	counts, best := map[[2]int64]int{}, map[int64]int{}
	for i, c := range clusters {
		counts[[2]int64{c, labels[i]}]++
		best[c] = max(best[c], counts[[2]int64{c, labels[i]}])
	}
	sum := 0
	for _, n := range best {
		sum += n
	}
	return float64(sum) / float64(len(labels))
}
