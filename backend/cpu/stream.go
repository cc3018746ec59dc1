package cpu

import (
	"math/bits"
	"slices"
	"sync"
	"time"

	"github.com/lullgraph/lull/backend/cpu/internal/jit"
	"github.com/lullgraph/lull/backend/cpu/internal/vec"
	"github.com/lullgraph/lull/internal/kernel"
)

// streamer is a second form of a loop, whose large results go past the caches.
// That saves reading each line before it is written, and loses if the result
// would have stayed in a cache. The two forms give the same bits.
type streamer struct {
	lines, ends *jit.Loop // for whole cache lines, and for what is left of a row
	stores      []int     // accesses
}

const (
	streamBytes = 4 << 20 // the least result that may gain
	lineBytes   = 64
)

func (s *streamer) frameLen() int { return max(s.lines.FrameLen(), s.ends.FrameLen()) }

// streamer returns nil if l has nothing to stream.
func (b *builder) streamer(l *loop, stage *kernel.Stage, hints jit.Hints) (s *streamer, err error) {
	if l.program.Form != vec.Map || l.turned != nil || l.lane < 0 || b.isa == jit.NEON {
		return nil, nil
	}
	s, hints.Long = &streamer{}, false
	for i, c := range l.program.Cursors {
		st := &l.streams[c.Access]
		stored := slices.ContainsFunc(stage.Stores, func(st kernel.Store) bool { return st.At == c.Access })
		// Only whole vectors can be streamed.
		if !stored || i >= 64 || c.Lanes != vec.Unit || c.Size*b.isa.Lanes(l.program) != b.isa.Bytes() {
			continue
		}
		if b.buffers[st.buffer].Bytes() >= streamBytes && b.extent(&l.nest, l.lane)*c.Size >= 16*lineBytes && !b.readsBack(st.buffer) {
			hints.Stream, s.stores = hints.Stream|1<<i, append(s.stores, c.Access)
		}
	}
	if s.stores == nil {
		return nil, nil
	}
	if s.lines, err = b.compiler.loop(l.program, hints); err != nil {
		return nil, err
	}
	hints.Stream, b.streams = 0, true
	s.ends, err = b.compiler.loop(l.program, hints)
	return s, err
}

// readsBack reports whether a stage of the kernel loads a buffer.
func (b *builder) readsBack(buffer int) bool {
	return slices.ContainsFunc(b.kernel.Stages, func(s *kernel.Stage) bool {
		return slices.ContainsFunc(s.Values, func(v kernel.Value) bool { return v.Loads() && s.Accesses[v.At].Buffer == buffer })
	})
}

func (l *loop) runStreaming(w *worker, f vec.Frame, rows, lanes int) {
	s := l.streamer
	first := &l.streams[s.stores[0]]
	perLine := lineBytes / first.size
	misaligned := func(access, row int) int {
		return int(-(w.addrs[access] + uintptr(row*l.streams[access].stride(l.row))) % lineBytes)
	}
	together := 1
	if !slices.ContainsFunc(s.stores, func(access int) bool { return l.streams[access].stride(l.row)%lineBytes != 0 }) {
		together = rows
	}
	for row := 0; row < rows; row += together {
		head := min(misaligned(s.stores[0], row)/first.size, lanes)
		if slices.ContainsFunc(s.stores, func(access int) bool { return misaligned(access, row) != head*first.size }) {
			head = lanes
		}
		body := (lanes - head) / perLine * perLine
		for i, part := range [...][2]int{{0, head}, {head, head + body}, {head + body, lanes}} {
			if part[1] > part[0] {
				l.aim(w, f, row, part[0], 0)
				l.call(w, [...]*jit.Loop{s.ends, s.lines, s.ends}[i], f, together, part[1]-part[0], 1)
			}
		}
	}
}

// trial finds out whether a launch is faster with streaming. How much cache a
// program really has depends on its neighbours, so no size tells that.
type trial struct {
	mu     sync.Mutex
	runs   int
	least  [2]time.Duration // without and with
	stream bool
}

// A trial is trialRuns runs each way, in a row so that the caches settle. The
// first begins with the second run, and there is another after each 16-fold.
const trialRuns = 3

// next says how to run now, and whether to report the time.
func (t *trial) next() (stream, timed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.runs++
	since := t.runs - max(1<<((bits.Len(uint(t.runs))-1)&^3), 2)
	if t.runs == 1 || since >= 2*trialRuns {
		return t.stream, false
	}
	if since == 0 {
		t.least = [2]time.Duration{time.Hour, time.Hour}
	}
	return since >= trialRuns, true
}

func (t *trial) report(stream bool, took time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	least := &t.least[0]
	if stream {
		least = &t.least[1]
	}
	*least = min(*least, took)
	// A tie goes to the caches, which the next kernel may read from.
	t.stream = t.least[1] < t.least[0]-t.least[0]/16
}
