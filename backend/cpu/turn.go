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

// turnAxis returns the axis along which some load is better read than along the
// lanes, or -1.
func turnAxis(s *kernel.Stage) int {
	if s.Reducer() != nil || len(s.Extents) < 2 || s.Extents[s.Lane] < 8 {
		return -1
	}
	for _, v := range s.Values {
		if v.Op == prim.Input && v.DType.Size() >= 4 {
			strides := s.Accesses[v.At].Strides
			if axis := slices.Index(strides, 1); axis >= 0 && axis != s.Lane && strides[s.Lane] != 0 && s.Extents[axis] >= 4 {
				return axis
			}
		}
	}
	return -1
}

// turn finds the loads to transpose and changes their steps. It returns the
// scratch memory that they need.
func (b *builder) turn(l *loop, s *kernel.Stage, steps [][3]int) (bytes int, err error) {
	for i, st := range l.streams {
		uses := func(op prim.Op) bool {
			return slices.ContainsFunc(s.Values, func(v kernel.Value) bool { return v.Op == op && v.At == i })
		}
		if st.size < 4 || steps[i][0] != st.size || steps[i][1] == 0 || steps[i][1] == st.size || !uses(prim.Input) || uses(prim.Gather) {
			continue
		}
		// An odd number of cache lines keeps the rows from sharing sets.
		row := (prim.CeilDiv(min(turnLanes, s.Extents[l.lane])*st.size, 64) | 1) * 64
		t := turned{access: i, block: gemm.Matrix{At: uintptr(bytes), Row: row, Col: st.size}}
		if t.kernels, err = b.blocks(st.size); err != nil {
			return 0, err
		}
		l.turned, steps[i] = append(l.turned, t), [3]int{row, st.size}
		bytes += row * min(turnRows, s.Extents[l.row])
	}
	return bytes, nil
}

func (l *loop) runTurned(w *worker, f vec.Frame, rows, lanes int) {
	for lane := 0; lane < lanes; lane += turnLanes {
		for row := 0; row < rows; row += turnRows {
			height, width := min(turnRows, rows-row), min(turnLanes, lanes-lane)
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
