// Command distributed trains a network on handwritten digits with several ranks, each of which
// takes its part of every batch. Their number changes the result only by rounding.
//
//	CC=mpicc go build -tags mpi ./examples/distributed
//	mpirun -n 2 ./distributed -checkpoint run.safetensors
//
// With a checkpoint, a job that was killed goes on from where it last saved.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"maps"
	"os"
	"runtime"
	"slices"

	_ "github.com/lullgraph/lull/backend/cuda" // for -gpus
	"github.com/lullgraph/lull/checkpoint"
	"github.com/lullgraph/lull/data"
	"github.com/lullgraph/lull/device"
	"github.com/lullgraph/lull/dist"
	"github.com/lullgraph/lull/examples/internal/digits"
	"github.com/lullgraph/lull/meter"
	"github.com/lullgraph/lull/nn"
	"github.com/lullgraph/lull/ops"
	"github.com/lullgraph/lull/txn"
)

var (
	steps   = flag.Int("steps", 200, "the number of steps, with those that the checkpoint has")
	batch   = flag.Int("batch", 256, "the rows in a step, over all ranks")
	hidden  = flag.Int("hidden", 128, "the width of the two hidden layers")
	path    = flag.String("checkpoint", "", "a .safetensors file that rank 0 saves to and resumes from")
	threads = flag.Int("threads", runtime.GOMAXPROCS(0), "the threads of each rank")
	gpus    = flag.Bool("gpus", false, "give each rank of a machine its own GPU")
)

const saveEvery = 50

func main() {
	flag.Parse()
	log.SetFlags(0)
	log.SetOutput(os.Stdout)
	world, err := dist.Init()
	if err == nil {
		err = run(context.Background(), world)
	}
	if err != nil { // exiting ends the other ranks too
		log.Fatalf("rank %d: %v", world.Rank(), err)
	} else if err := world.Close(); err != nil {
		log.Fatal(err)
	}
}

type state struct {
	Layers [3]*nn.Linear
	SGD    *nn.SGD
	Steps  *ops.Var `nn:",buffer"`
}

func newState(dev *device.Device) *state {
	s, random, sizes := &state{Steps: ops.NewVar(ops.Scalar(dev, 0))}, ops.NewRand(dev, 1), []int{digits.Pixels, *hidden, *hidden, digits.Classes}
	for i := range s.Layers {
		s.Layers[i] = nn.NewLinear(random, ops.Float32, sizes[i], sizes[i+1])
	}
	s.SGD = nn.NewSGD(nn.Parameters(s.Layers), 0.05, 0.9)
	return s
}

// resume has rank 0 read the checkpoint, if there is one, and gives every rank its state.
func (s *state) resume(ctx context.Context, world *dist.World, dev *device.Device) (done int, err error) {
	if world.Rank() == 0 && *path != "" {
		saved, err := checkpoint.Load(dev, *path)
		if err == nil {
			err = checkpoint.Restore(ctx, s, saved)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return 0, err
		}
	}
	tensors := checkpoint.State(s)
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		if tensors[name], err = world.Broadcast(ctx, 0, tensors[name]); err != nil {
			return 0, err
		}
	}
	if err := checkpoint.Restore(ctx, s, tensors); err != nil {
		return 0, err
	}
	err = txn.New().Read(s.Steps.Value(), &done).Release(slices.Collect(maps.Values(tensors))...).Commit(ctx)
	return done, err
}

func (s *state) step(ctx context.Context, world *dist.World, m *meter.Meter, b data.Batch) error {
	n := len(b.Rows)
	from, to := n*world.Rank()/world.Size(), n*(world.Rank()+1)/world.Size()
	x := b.Tensors[0].Slice(0, from, to)
	logits := s.Layers[2].Forward(s.Layers[1].Forward(s.Layers[0].Forward(x).Tanh()).Tanh())
	// The mean of these over the ranks is that over the batch, even if their parts differ in size.
	loss := nn.CrossEntropy(logits, b.Tensors[1].Slice(0, from, to)).Sum().MulScalar(float64(world.Size()) / float64(n))
	means, err := world.Average(ctx, nil, append(ops.Grad(loss, s.SGD.Values()...), loss)...)
	if err != nil {
		return err
	}
	step, last := nn.NewStep(nil), len(means)-1
	s.SGD.Update(step, means[:last])
	step.Set(s.Steps, s.Steps.Value().AddScalar(1))
	return m.Commit(ctx, step.Txn(), n, means[last])
}

func newLoader(dev *device.Device) (*data.Loader, error) {
	set, err := digits.Load(func(int) bool { return true })
	if err != nil {
		return nil, err
	}
	images, imagesErr := data.FromSlice(set.Images, len(set.Labels), digits.Pixels)
	labels, labelsErr := data.FromSlice(set.Labels)
	if err := cmp.Or(imagesErr, labelsErr); err != nil {
		return nil, err
	}
	// Every rank reads the same batches. For larger data, give each its Rank and WorldSize instead.
	return data.NewLoader(dev, data.Options{BatchSize: *batch, DropLast: true}, images, labels)
}

func run(ctx context.Context, world *dist.World) error {
	name := "cpu"
	if *gpus {
		name = fmt.Sprint("cuda:", world.LocalRank())
	}
	dev, err := device.Open(name, device.Threads(*threads))
	if err != nil {
		return err
	}
	defer dev.Close()
	log.Printf("rank %d of %d is process %d, on %v", world.Rank(), world.Size(), os.Getpid(), dev)
	loader, err := newLoader(dev)
	if err != nil {
		return err
	}
	s := newState(dev)
	done, err := s.resume(ctx, world, dev)
	if err != nil || done >= *steps {
		return err
	} else if done > 0 && world.Rank() == 0 {
		log.Println("resuming after step", done)
	}
	m, err := meter.New(dev, meter.Options{Losses: []string{"loss"}, Every: saveEvery, Limit: *steps - done})
	if err != nil {
		return err
	}
	for b, err := range meter.Watch(m, loader.From(ctx, done/loader.Len(), done%loader.Len())) {
		if err == nil {
			err = s.step(ctx, world, m, b)
		}
		if done++; err == nil && world.Rank() == 0 && (done%saveEvery == 0 || done == *steps) {
			err = s.save(ctx, m, done)
		}
		if err != nil {
			return err
		}
	}
	_, err = m.Close()
	return err
}

func (s *state) save(ctx context.Context, m *meter.Meter, done int) error {
	report, err := m.Flush()
	if err == nil && *path != "" {
		err = checkpoint.Save(ctx, *path, checkpoint.State(s))
	}
	if err == nil {
		log.Printf("step %d  %v", done, report)
	}
	return err
}
