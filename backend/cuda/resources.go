package cuda

import (
	"maps"
	"runtime"
	"slices"
	"sync"

	"github.com/lullgraph/lull/backend/cuda/internal/api"
)

// resources are the driver's objects that a device must free: each when it is no
// longer needed, and the rest on Close, the newest first.
type resources struct {
	mu    sync.Mutex
	free  map[int]func() error
	added int
}

func (r *resources) add(free func() error) (id int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.free == nil {
		r.free = map[int]func() error{}
	}
	r.added++
	r.free[r.added] = free
	return r.added
}

// release frees one, unless Close has.
func (r *resources) release(g *gpu, id int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if free := r.free[id]; free != nil {
		delete(r.free, id)
		g.tidy(free)
	}
}

func (r *resources) close(g *gpu) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, id := range slices.Backward(slices.Sorted(maps.Keys(r.free))) {
		g.tidy(r.free[id])
	}
	r.free = nil
}

// tie calls free when owner, to which it must not refer, is collected.
func tie[T any](g *gpu, owner *T, free func() error) {
	runtime.AddCleanup(owner, func(id int) { g.owned.release(g, id) }, g.owned.add(free))
}

// events are those that nothing is using.
type events struct {
	sync.Mutex
	spare []api.Event
	timed bool
}

// take returns one that is the caller's until it gives it back.
func (p *events) take(g *gpu) (api.Event, error) {
	p.Lock()
	defer p.Unlock()
	if n := len(p.spare); n > 0 {
		e := p.spare[n-1]
		p.spare = p.spare[:n-1]
		return e, nil
	}
	e, err := g.NewEvent(p.timed)
	if err == nil {
		g.owned.add(func() error { return g.DestroyEvent(e) })
	}
	return e, err
}

// give takes back an event, or ignores 0.
func (p *events) give(e api.Event) {
	if e != 0 {
		p.Lock()
		defer p.Unlock()
		p.spare = append(p.spare, e)
	}
}

func (g *gpu) event() (api.Event, error) { return g.events.take(g) }
func (g *gpu) recycle(e api.Event)       { g.events.give(e) }

// mark returns an event that stands for a stream's work so far.
func (g *gpu) mark(s api.Stream) (api.Event, error) {
	e, err := g.event()
	if err != nil {
		return 0, err
	}
	if err := g.Record(e, s); err != nil {
		g.recycle(e)
		return 0, err
	}
	return e, nil
}

// finish waits for a stream's work so far, and not for what others queue meanwhile.
func (g *gpu) finish(s api.Stream) error {
	e, err := g.mark(s)
	if err != nil {
		return err
	}
	defer g.recycle(e)
	return g.Await(e)
}
