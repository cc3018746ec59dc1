package sched

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/lullgraph/lull/internal/driver"
	"github.com/lullgraph/lull/internal/fault"
	"github.com/lullgraph/lull/internal/flat"
	"github.com/lullgraph/lull/internal/pool"
)

// run is what one execution of a plan owns.
type run struct {
	driver.Args
	blocks []*pool.Block
}

var spareRuns = sync.Pool{New: func() any { return new(run) }}

// Run implements flat.Runner.
func (r *Runner) Run(ctx context.Context, program *flat.Program) error {
	if len(program.Key) > 0 {
		p, err := r.planFor(program)
		if err != nil {
			return err
		}
		if err := r.execute(ctx, p, program); err != nil {
			if bad, ok := errors.AsType[*driver.IndexError](err); ok {
				check := program.Checks[bad.Check]
				return check.Site.Errorf(fault.ErrIndex, check.Op, "%v", bad)
			}
			return err
		}
	}
	r.syncs.Add(1)
	return nil
}

func (r *Runner) planFor(program *flat.Program) (*plan, error) {
	if p := r.plans.get(program.Key); p != nil {
		return p, nil
	}
	planner, err := schedule(program)
	if err != nil {
		return nil, err
	}
	p, err := planner.compile(r.dev)
	if err != nil {
		return nil, err
	}
	r.compiles.Add(int64(len(p.kernels)))
	r.plans.put(program.Key, p)
	return p, nil
}

func (r *Runner) execute(ctx context.Context, p *plan, program *flat.Program) error {
	x := spareRuns.Get().(*run)
	x.Args = driver.Args{Buffers: slices.Grow(x.Buffers, p.buffers)[:p.buffers], Scalars: program.Scalars, Context: ctx, Closed: &r.closed}
	defer func() {
		for _, b := range x.blocks {
			r.pool.Free(b)
		}
		clear(x.blocks)
		*x = run{driver.Args{Buffers: x.Buffers[:0]}, x.blocks[:0]}
		spareRuns.Put(x)
	}()
	if err := r.allocate(x, p, program); err != nil {
		return err
	}
	for _, k := range p.kernels {
		r.kernels.Add(1)
		if err := k.Run(&x.Args); err != nil {
			return err
		}
	}
	return nil
}

// allocate gives every buffer its address.
func (r *Runner) allocate(x *run, p *plan, program *flat.Program) error {
	needed := float64(p.arena)
	for _, b := range program.Outputs {
		needed += float64(b.Size)
	}
	if needed > float64(r.limit) {
		return fmt.Errorf("%w: %.0f bytes are needed, and the device's limit is %d", fault.ErrOutOfMemory, needed, r.limit)
	}
	for i, b := range program.Inputs {
		x.Buffers[i] = b.Addr()
	}
	for i, b := range program.Outputs {
		if err := b.Alloc(r.pool); err != nil {
			return err
		}
		x.Buffers[len(program.Inputs)+i] = b.Addr()
	}
	var base uintptr
	for i, t := range p.temps {
		if size := p.arena; i == 0 || r.guarded {
			if r.guarded {
				size = t.size
			}
			block, err := r.pool.Alloc(size)
			if err != nil {
				return err
			}
			x.blocks, base = append(x.blocks, block), block.Addr
		}
		if x.Buffers[t.buffer] = base; !r.guarded {
			x.Buffers[t.buffer] += uintptr(t.offset)
		}
	}
	return nil
}
