package sched

import (
	"cmp"
	"slices"

	"github.com/lullgraph/lull/internal/kernel"
	"github.com/lullgraph/lull/internal/prim"
)

// localize finds the temporaries that only the tiles of one kernel use. They
// need a tile's worth of scratch, and no place in the arena.
func (p *planner) localize() {
	const nobody, many = 0, -1
	owner := make([]int, len(p.buffers)) // a kernel's position plus 1
	for i, k := range p.kernels {
		for j, s := range slices.Concat(k.Stages, k.Tail) {
			for at, a := range s.Accesses {
				switch {
				case a.Buffer < p.firstTemp:
				case j < len(k.Stages) && len(k.Stages) > 1 && (owner[a.Buffer] == nobody || owner[a.Buffer] == i+1) &&
					(p.haloRow[a.Buffer] > 0 || p.inRow(s, at, len(k.Shared))):
					owner[a.Buffer] = i + 1
				default:
					owner[a.Buffer] = many
				}
			}
		}
	}
	for b, i := range owner {
		if i > nobody {
			k := p.kernels[i-1]
			row := cmp.Or(p.haloRow[b], p.buffers[b].Len/prim.Count(k.Shared))
			k.Locals = append(k.Locals, kernel.Local{Buffer: b, Row: row, Halo: p.buffers[b].Len/row - prim.Count(k.Shared)})
			p.buffers[b].Len = 0
		}
	}
	for _, k := range p.kernels {
		for i, s := range k.Stages {
			k.Stages[i] = s.Remap(s.Extents, func(a *kernel.Access) {
				if a.Buffer != kernel.NoBuffer && owner[a.Buffer] > nobody {
					a.Strides = slices.Concat(make([]int, len(k.Shared)), a.Strides[len(k.Shared):])
				}
			})
		}
	}
}
