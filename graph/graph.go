// Package graph holds the lazy DAG of each device and decides what lives: it
// keeps the holds on tensors, ends their history, and turns a transaction's
// marks into programs for the scheduler.
//
// It is machinery. Programs use packages device, ops and txn.
package graph

import (
	"sync"
	"sync/atomic"

	"github.com/lullgraph/lull/internal/flat"
)

// Graph is the DAG of one device.
type Graph struct {
	runner flat.Runner
	// budget is the age, in stored bytes, at which history is flushed. It also
	// bounds what one commit stores unasked.
	budget int64
	lines  bool         // each node records its call
	stored atomic.Int64 // bytes ever stored: the clock that ages history
	domain atomic.Pointer[domain]
}

// New returns an empty graph whose work runs on r.
func New(r flat.Runner) *Graph {
	g := &Graph{runner: r, lines: r.Settings().Lines, budget: min(r.Settings().Limit/16, 1<<30)}
	g.domain.Store(&domain{clock: 1})
	return g
}

// Runner returns what New was given, and nil for a nil or zero Graph.
func (g *Graph) Runner() flat.Runner {
	if g == nil {
		return nil
	}
	return g.runner
}

// bufferOverhead is what a stored tensor costs in Go's heap, so that tiny ones
// age history too.
const bufferOverhead = 512

func (g *Graph) age(bytes int) { g.stored.Add(int64(bytes) + bufferOverhead) }

// A domain is the lock over every mutable field of some graphs' nodes. A graph
// starts with its own. Once it exchanges tensors or shares a transaction with
// another it moves to the shared one, so no walk ever needs two locks.
type domain struct {
	sync.Mutex
	visits   uint64 // the greatest Node.visit given out
	clock    uint64 // counts the commits that released something
	releases []releaseMark
	scratch  scratch
}

var shared = domain{clock: 1}

func (g *Graph) lock() *domain {
	for {
		d := g.domain.Load()
		d.Lock()
		if g.domain.Load() == d {
			return d
		}
		d.Unlock()
	}
}

// share moves g to the shared domain.
func (g *Graph) share() {
	if g.domain.Load() == &shared {
		return
	}
	shared.Lock()
	defer shared.Unlock()
	if d := g.domain.Load(); d != &shared {
		d.Lock()
		defer d.Unlock()
		shared.visits = max(shared.visits, d.visits)
		shared.clock = max(shared.clock, d.clock)
		shared.noteRelease(0)
		g.domain.Store(&shared)
	}
}
