package cpu

import (
	"slices"

	"github.com/lullgraph/lull/backend/cpu/internal/gemm"
	"github.com/lullgraph/lull/backend/cpu/internal/vec"
	"github.com/lullgraph/lull/internal/kernel"
	"github.com/lullgraph/lull/internal/prim"
)

// turned is a load that runs along rows and not lanes. Each block of it is
// transposed into scratch memory first.
type turned struct {
	access  int
	block   gemm.Matrix // with an offset in place of its address
	kernels gemm.Kernels
}

// A turned block is turnRows × turnLanes. It fits in L2, and both its sides are
// long enough to be read from memory at a good rate.
const (
	turnRows  = 128
	turnLanes = 256
)

// turnBlock returns the size of a stage's turned blocks. A reduction needs whole
// rows, and takes at least a cache line of each column.
func turnBlock(s *kernel.Stage) (rows, lanes int) {
	if s.Reducer() == nil {
		return turnRows, turnLanes
	}
	lanes = s.Extents[s.Lane]
	return min(prim.RoundUp(prim.CeilDiv(turnRows*turnLanes, lanes), 16), turnRows), lanes
}

// denseAxis returns an axis of at least that many bytes along which some load is
// contiguous, though it is not along the lanes; or -1.
func denseAxis(s *kernel.Stage, bytes int) int {
	if s.Reducer() != nil && s.Lane != s.Parallel || len(s.Extents) < 2 || s.Extents[s.Lane] < 8 {
		return -1
	}
	for _, v := range s.Values {
		if v.Op == prim.Input && v.DType.Size() >= 4 {
			strides := s.Accesses[v.At].Strides
			if axis := slices.Index(strides, 1); axis >= 0 && axis != s.Lane && strides[s.Lane] != 0 && s.Extents[axis]*v.DType.Size() >= bytes {
				return axis
			}
		}
	}
	return -1
}

// turnAxis returns the axis along which to transpose, or -1. If it were shorter,
// the lanes would share cache lines and need no help.
func turnAxis(s *kernel.Stage) int { return denseAxis(s, lineBytes) }

// turn finds the loads to transpose and changes their steps. It returns the
// scratch memory that they need.
func (b *builder) turn(l *loop, s *kernel.Stage, steps [][3]int) (bytes int, err error) {
	l.turnRows, l.turnLanes = turnBlock(s)
	for i, st := range l.streams {
		uses := func(op prim.Op) bool {
			return slices.ContainsFunc(s.Values, func(v kernel.Value) bool { return v.Op == op && v.At == i })
		}
		if st.size < 4 || steps[i][0] != st.size || steps[i][1] == 0 || steps[i][1] == st.size || !uses(prim.Input) || uses(prim.Gather) {
			continue
		}
		// An odd number of cache lines keeps the rows from sharing sets.
		row := (prim.CeilDiv(min(l.turnLanes, s.Extents[l.lane])*st.size, 64) | 1) * 64
		t := turned{access: i, block: gemm.Matrix{At: uintptr(bytes), Row: row, Col: st.size}}
		if t.kernels, err = b.blocks(st.size); err != nil {
			return 0, err
		}
		l.turned, steps[i] = append(l.turned, t), [3]int{row, st.size}
		bytes += row * min(l.turnRows, s.Extents[l.row])
	}
	return bytes, nil
}

func (l *loop) runTurned(w *worker, f vec.Frame, rows, lanes int) {
	for lane := 0; lane < lanes; lane += l.turnLanes {
		for row := 0; row < rows; row += l.turnRows {
			height, width := min(l.turnRows, rows-row), min(l.turnLanes, lanes-lane)
			l.aim(w, f, row, lane, 0)
			for _, t := range l.turned {
				strides := l.streams[t.access].strides
				t.block.At += w.passing + uintptr(8*l.frameLen)
				w.product.Kernels = t.kernels
				w.product.Move(t.block, gemm.Matrix{At: w.addrs[t.access], Row: strides[l.row], Col: strides[l.lane]}.From(row, lane), height, width)
				for i, c := range l.program.Cursors {
					if c.Access == t.access {
						f[vec.CursorAt(i)+vec.CursorStart] = uint64(t.block.At)
					}
				}
			}
			l.call(w, l.code, f, height, width, 1)
		}
	}
}
