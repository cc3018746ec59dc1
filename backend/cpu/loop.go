package cpu

import (
	"slices"
	"sync"

	"github.com/lullgraph/lull/backend/cpu/internal/gemm"
	"github.com/lullgraph/lull/backend/cpu/internal/interp"
	"github.com/lullgraph/lull/backend/cpu/internal/jit"
	"github.com/lullgraph/lull/backend/cpu/internal/vec"
	"github.com/lullgraph/lull/internal/hostmem"
	"github.com/lullgraph/lull/internal/kernel"
	"github.com/lullgraph/lull/internal/prim"
)

// loop is a compiled Loop stage. One call of its program covers three axes.
type loop struct {
	nest
	row, lane, step int // -1 if there is none
	program         *vec.Program
	code            *jit.Loop // nil on the portable device
	interpreted     func() *interp.Code
	template        vec.Frame // with the steps of the cursors
	frameLen        int
	turned          []turned
}

// turned is a load that runs along rows and not lanes. Each block of it is
// transposed into scratch memory first.
type turned struct {
	access, offset int
	kernels        gemm.Kernels
}

// A turned block is turnRows × turnLanes, and fits in L1.
const (
	turnRows  = 32
	turnLanes = 128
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

func (b *builder) loop(s *kernel.Stage, n nest) (runner, error) {
	l := &loop{nest: n, row: turnAxis(s), lane: s.Lane, step: -1}
	turns := l.row >= 0
	if s.Reducer() != nil && s.Lane != s.Parallel {
		l.step = s.Parallel
	}
	for axis := s.Parallel - 1; axis >= 0 && !turns; axis-- {
		if axis != l.lane && (l.row < 0 || b.extent(&n, l.row) < min(8, b.extent(&n, axis))) {
			l.row = axis
		}
	}
	l.except(l.row, l.lane, l.step)

	steps := make([][3]int, len(n.streams)) // along a row, a lane and a step
	layouts := make([]vec.Layout, len(n.streams))
	for i := range n.streams {
		st := &n.streams[i]
		steps[i] = [3]int{st.stride(l.row), st.stride(l.lane), st.stride(l.step)}
		if turns && turnable(s, i, st.size) && steps[i][0] == st.size && steps[i][1] != 0 && steps[i][1] != st.size {
			kernels, err := b.blocks(st.size)
			if err != nil {
				return nil, err
			}
			l.turned = append(l.turned, turned{i, len(l.turned) * turnRows * turnLanes * 8, kernels})
			steps[i] = [3]int{turnLanes * st.size, st.size}
		}
		layouts[i] = vec.Layout{Lanes: vec.Apart, Rows: steps[i][0] != 0, Steps: steps[i][2] != 0, Far: vec.Far(steps[i][1])}
		switch steps[i][1] {
		case 0:
			layouts[i].Lanes = vec.Fixed
		case st.size:
			layouts[i].Lanes = vec.Unit
		}
	}
	p := vec.Lower(s, layouts)
	l.program, l.interpreted = p, sync.OnceValue(func() *interp.Code { return interp.New(p) })
	l.template = make(vec.Frame, p.WordAt(0))
	for i, c := range p.Cursors {
		for j, step := range steps[c.Access] {
			l.template[vec.CursorAt(i)+vec.CursorRow+j] = uint64(step)
		}
	}
	var err error
	if l.code, err = b.compiler.loop(p, b.hints(l)); err != nil {
		return nil, err
	}
	if l.frameLen = p.FrameLen(); l.code != nil {
		l.frameLen = l.code.FrameLen()
	}
	l.frameLen = prim.RoundUp(l.frameLen, 8)
	b.passing = max(b.passing, 8*l.frameLen+len(l.turned)*turnRows*turnLanes*8)
	return l, nil
}

// turnable reports whether an access is only a plain load of 4 or 8 bytes.
func turnable(s *kernel.Stage, access, size int) bool {
	uses := func(op prim.Op) bool {
		return slices.ContainsFunc(s.Values, func(v kernel.Value) bool { return v.Op == op && v.At == access })
	}
	return size >= 4 && uses(prim.Input) && !uses(prim.Gather)
}

func (b *builder) hints(l *loop) (h jit.Hints) {
	return h
}

func (l *loop) run(w *worker) error {
	w.enter(&l.nest)
	f := vec.Frame(hostmem.Slice[uint64](w.passing, l.frameLen))
	copy(f, l.template)
	l.program.SetWords(f, w.args.Scalars)
	rows, lanes := w.extent(l.row), w.extent(l.lane)
	f[vec.FrameRows], f[vec.FrameLanes], f[vec.FrameSteps] = uint64(rows), uint64(lanes), uint64(w.extent(l.step))
	for more := true; more; more = w.next(&l.nest) {
		if l.turned != nil {
			l.runTurned(w, f, rows, lanes)
			continue
		}
		for i, c := range l.program.Cursors {
			f[vec.CursorAt(i)+vec.CursorStart] = uint64(w.addrs[c.Access])
		}
		l.call(w, f)
	}
	return nil
}

func (l *loop) call(w *worker, f vec.Frame) {
	if l.code == nil || !l.code.Run(f) {
		w.interp.Run(l.interpreted(), f)
	}
}

func (l *loop) runTurned(w *worker, f vec.Frame, rows, lanes int) {
	block := func(access, row, lane int) gemm.Matrix {
		strides := l.streams[access].strides
		return gemm.Matrix{At: w.addrs[access], Row: strides[l.row], Col: strides[l.lane]}.From(row, lane)
	}
	for lane := 0; lane < lanes; lane += turnLanes {
		for row := 0; row < rows; row += turnRows {
			height, width := min(turnRows, rows-row), min(turnLanes, lanes-lane)
			f[vec.FrameRows], f[vec.FrameLanes] = uint64(height), uint64(width)
			for i, c := range l.program.Cursors {
				f[vec.CursorAt(i)+vec.CursorStart] = uint64(block(c.Access, row, lane).At)
			}
			for _, t := range l.turned {
				size := l.streams[t.access].size
				to := gemm.Matrix{At: w.passing + uintptr(8*l.frameLen+t.offset), Row: turnLanes * size, Col: size}
				w.product.Kernels = t.kernels
				w.product.Move(to, block(t.access, row, lane), height, width)
				for i, c := range l.program.Cursors {
					if c.Access == t.access {
						f[vec.CursorAt(i)+vec.CursorStart] = uint64(to.At)
					}
				}
			}
			l.call(w, f)
		}
	}
}
