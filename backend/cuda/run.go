package cuda

import (
	"encoding/binary"
	"runtime"
	"slices"

	"github.com/lullgraph/lull/backend/cuda/internal/api"
	"github.com/lullgraph/lull/backend/cuda/internal/gen"
	"github.com/lullgraph/lull/internal/driver"
	"github.com/lullgraph/lull/internal/prim"
)

// run is one execution of a plan.
type run struct {
	*gpu
	code  *code
	args  *driver.Args
	frame gen.Frame
	reads staging
	watch stopwatch

	// The end of the last round that the host has let run ahead, and the work since.
	ahead api.Event
	since float64
}

// Run returns, also on an error, only when nothing that it queued is running.
func (g *gpu) Run(compiled driver.Code, args *driver.Args) error {
	c, ok := compiled.(*code)
	if !ok && len(args.Reads) == 0 {
		return nil
	} else if !ok {
		c = &code{}
	}
	defer runtime.KeepAlive(c) // and with it the modules and graphs
	r := run{gpu: g, code: c, args: args, frame: gen.Frame{Buffers: args.Buffers, Scalars: args.Scalars}}
	r.watch = stopwatch{gpu: g, timing: args.Timing}
	err := g.do(func() error { return g.settle(r.run(), g.compute, g.downloads) })
	r.watch.end()
	g.recycle(r.ahead)
	if err == nil {
		err = r.fault()
	}
	if err == nil {
		err = args.Stopped()
	}
	r.reads.end(g, err == nil)
	return err
}

func (r *run) run() error {
	if err := r.reads.prepare(r.gpu, r.args.Reads, 8*len(r.code.checks)); err != nil {
		return err
	}
	if err := r.After(r.compute, r.ring.latest); err != nil {
		return err
	}
	if n := len(r.code.checks); n > 0 {
		r.frame.Faults = r.reads.packet.Addr
		if err := r.Clear(r.frame.Faults, 8*n, r.compute); err != nil {
			return err
		}
	}
	if err := r.watch.lap(0, r.compute); err != nil {
		return err
	}
	for _, b := range r.code.batches {
		r.frame.Round = make([]int, len(b.rounds))
		for i := range prim.Count(b.rounds) {
			for axis, n := range slices.Backward(b.rounds) {
				r.frame.Round[axis], i = i%n, i/n
			}
			if err := r.pace(b.work); err != nil {
				return err
			}
			if err := r.queue(b, r.code.scratch, &r.frame, &r.watch); err != nil {
				return err
			}
		}
	}
	if !r.watch.each() {
		if err := r.watch.lap(0, r.compute); err != nil {
			return err
		}
	}
	done, err := r.reads.queue(r.gpu, &r.watch)
	if err != nil {
		return err
	}
	defer r.recycle(done)
	if r.args.Queued != nil {
		close(r.args.Queued)
		r.args.Queued = nil
	}
	if err := r.Await(done); err != nil {
		return err
	}
	if err := r.watch.read(); err != nil {
		return err
	}
	return r.reads.fetchPageable(r.gpu)
}

// pace keeps the host at most two rounds' work ahead of the GPU. Queued work
// cannot be taken back, so that is how long a cancelled run goes on.
func (r *run) pace(work float64) error {
	if r.since > 0 && r.since+work > r.limits().Work {
		latest, err := r.mark(r.compute)
		if err != nil {
			return err
		}
		earlier := r.ahead
		defer r.recycle(earlier)
		if r.ahead, r.since = latest, 0; earlier != 0 {
			if err := r.Await(earlier); err != nil {
				return err
			}
		}
	}
	r.since += work
	return r.args.Stopped()
}

// fault returns the failure of the first check that met a bad index.
func (r *run) fault() error {
	for i, check := range r.code.checks {
		if index := int64(binary.LittleEndian.Uint64(r.reads.host[8*i:])); index != 0 {
			return &driver.IndexError{Check: check.Number, Index: index, Size: check.Size}
		}
	}
	return nil
}
