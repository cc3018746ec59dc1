package sched

import (
	"slices"

	"github.com/lullgraph/lull/internal/kernel"
	"github.com/lullgraph/lull/internal/prim"
)

// tile groups the stages into kernels. A stage joins the last kernel that it
// depends on if each of its rows needs only the same row of that kernel's
// results, or else that kernel's tail if it is small.
func (p *planner) tile() {
	t := tiler{planner: p, writers: make([]place, len(p.buffers))}
	p.kernels = []*kernel.Kernel{{}} // for small stages that depend on nothing
	for _, s := range p.stages {
		at := t.add(s)
		for b := range stores(s) {
			t.writers[b] = at
		}
	}
	p.kernels = slices.DeleteFunc(p.kernels, func(k *kernel.Kernel) bool { return len(k.Stages)+len(k.Tail) == 0 })
	p.stages = nil
}

type tiler struct {
	*planner
	writers []place // the last to write each buffer
	spare   int     // the last kernel that began as a tail
}

// place is a kernel's tiles or its tail.
type place struct {
	kernel int
	tail   bool
}

func (t *tiler) add(s *kernel.Stage) place {
	var after place
	for _, a := range s.Accesses {
		if a.Buffer != kernel.NoBuffer {
			if w := t.writers[a.Buffer]; w.kernel > after.kernel || w.kernel == after.kernel && w.tail {
				after = w
			}
		}
	}
	if after.kernel > 0 && !after.tail && t.share(after.kernel, s) {
		return after
	}
	if !small(s) {
		t.kernels = append(t.kernels, &kernel.Kernel{Shared: s.Extents[:s.Parallel], Stages: []*kernel.Stage{s}})
		return place{kernel: len(t.kernels) - 1}
	}
	for _, at := range []int{after.kernel, max(after.kernel, t.spare)} {
		if k := t.kernels[at]; len(k.Stages)+len(k.Tail) < maxStages {
			k.Tail = append(k.Tail, s)
			return place{at, true}
		}
	}
	t.spare = len(t.kernels)
	t.kernels = append(t.kernels, &kernel.Kernel{Tail: []*kernel.Stage{s}})
	return place{t.spare, true}
}

// share adds s to the tiles of a kernel, sharing as many axes as it can.
func (t *tiler) share(at int, s *kernel.Stage) bool {
	k := t.kernels[at]
	if !tileable(s) || !tileable(k.Stages[0]) || len(k.Stages)+len(k.Tail) >= maxStages {
		return false
	}
	var links []int // accesses of s to what k writes
	for i, a := range s.Accesses {
		if a.Buffer != kernel.NoBuffer && t.writers[a.Buffer].kernel == at {
			links = append(links, i)
		}
	}
	if slices.ContainsFunc(s.Values, func(v kernel.Value) bool { return v.Op == prim.Gather && slices.Contains(links, v.At) }) {
		return false
	}
	for n := len(k.Shared); n > 0; n-- {
		led := lead(s, links[0], k.Shared[:n])
		if led == nil || !tilesWell(led, n) {
			continue
		}
		if slices.ContainsFunc(k.Stages, func(other *kernel.Stage) bool { return n < len(k.Shared) && !tilesWell(other, n) }) {
			return false
		}
		if !slices.ContainsFunc(links, func(link int) bool { return !t.passesByRow(k, led, link, n) }) {
			k.Shared, k.Stages = k.Shared[:n], append(k.Stages, led)
			return true
		}
	}
	return false
}

func tileable(s *kernel.Stage) bool { return s.Kind == kernel.Loop || s.Kind == kernel.MatMul }

// lead returns s with parallel axes that begin with shared, in the order of an
// access, or nil.
func lead(s *kernel.Stage, link int, shared []int) *kernel.Stage {
	if s.Kind == kernel.MatMul {
		if len(shared) >= s.Parallel || !slices.Equal(s.Extents[:len(shared)], shared) {
			return nil
		}
		return s
	}
	strides, reduced := s.Accesses[link].Strides, len(s.Extents)-s.Parallel
	led := s.Sorted(func(axis int) int {
		if axis >= s.Parallel {
			return 1
		}
		return -max(strides[axis], 0)
	}).Lead(shared)
	if led == nil || len(led.Extents)-reduced < len(shared) || reduced > 0 && led.Extents[len(led.Extents)-1] != s.Extents[s.Parallel] {
		return nil
	}
	out := *led
	out.Parallel = len(led.Extents) - reduced
	return &out
}

// passesByRow reports whether an access of s, and every access of k to the same
// buffer, stays in the row of the first n axes.
func (t *tiler) passesByRow(k *kernel.Kernel, s *kernel.Stage, link, n int) bool {
	buffer := s.Accesses[link].Buffer
	for _, other := range k.Stages {
		for i, a := range other.Accesses {
			if a.Buffer == buffer && !t.inRow(other, i, n) {
				return false
			}
		}
	}
	return t.inRow(s, link, n)
}

// inRow reports whether an access treats its buffer as a row-major array whose
// first n axes are those of the stage, and stays in its own row of that.
func (p *planner) inRow(s *kernel.Stage, at, n int) bool {
	a := &s.Accesses[at]
	row := p.buffers[a.Buffer].Len
	for axis, extent := range s.Extents[:n] {
		if row%extent != 0 || a.Strides[axis] != row/extent {
			return false
		}
		row /= extent
	}
	lo, hi := a.Span(s.Extents, n)
	return lo >= 0 && hi < row && len(a.Shifts) == 0
}
