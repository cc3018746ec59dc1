package graph

import (
	"context"
	"fmt"
	"slices"

	"github.com/lullgraph/lull/internal/fault"
)

// Marks is what a transaction asks for. Its nodes and Vars carry no error.
type Marks struct {
	reads, keeps []*Node
	releases     []releaseOf
	sets         []assignment
	flush        []*Node
}

type releaseOf struct {
	node *Node
	site fault.Site
}

// assignment is a Set, or with no value a Drop.
type assignment struct {
	v     *Var
	value *Node
	site  fault.Site
}

// Read asks for n's bytes.
func (m *Marks) Read(n *Node) { m.reads = append(m.reads, n) }

// Keep adds a hold on n.
func (m *Marks) Keep(n *Node) { m.keeps = append(m.keeps, n) }

// Release removes a hold on n.
func (m *Marks) Release(n *Node, site fault.Site) {
	m.releases = append(m.releases, releaseOf{n, site})
}

// Set gives v a value that is like it, or frees v if the value is nil.
func (m *Marks) Set(v *Var, value *Node, site fault.Site) {
	m.sets = append(m.sets, assignment{v, value, site})
}

// roots returns the nodes whose values the marks need.
func (m *Marks) roots() []*Node {
	roots := slices.Concat(m.reads, m.keeps, m.flush)
	for _, a := range m.sets {
		if a.value != nil {
			roots = append(roots, a.value)
		}
	}
	return roots
}

// Commit is a transaction whose effects are visible, and are undone if its
// work fails.
type Commit struct {
	graphs   []*Graph
	parts    []*part
	used     []*store // owned until the commit ends
	reads    []result // owned until they are delivered
	installs []install
	flushed  []*Node
	changes  []change
	swaps    []swap

	after []*Commit // unfinished commits that this one builds on
	done  chan struct{}

	// Guarded by the domain until done is closed.
	dependents []*Commit
	err        error
}

type result struct {
	graph *Graph
	store *store
}

// Begin plans the marks and applies their effects. Run must follow.
func Begin(ctx context.Context, m *Marks) (*Commit, error) {
	roots := m.roots()
	for {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		c := &Commit{done: make(chan struct{})}
		busy, err := c.begin(m, roots)
		if err != nil {
			return nil, err
		}
		if busy == nil {
			return c, nil
		}
		select {
		case <-busy.done:
		case <-ctx.Done():
		}
	}
}

// begin changes nothing if it fails, or if it returns an unfinished commit on
// whose outcome the meaning of the marks depends.
func (c *Commit) begin(m *Marks, roots []*Node) (busy *Commit, err error) {
	for _, n := range roots {
		c.involve(n.graph)
	}
	for _, r := range m.releases {
		c.involve(r.node.graph)
	}
	for _, a := range m.sets {
		c.involve(a.v.first.graph)
	}
	if len(c.graphs) == 0 {
		return nil, nil
	}
	for _, g := range c.graphs {
		if g.runner.Closed() {
			return nil, fault.ErrClosed
		}
		if len(c.graphs) > 1 {
			g.share()
		}
	}
	d := c.graphs[0].lock()
	defer d.Unlock()
	defer d.endWalk()
	if busy, err = c.admit(m); busy != nil || err != nil {
		return busy, err
	}
	b := builder{Commit: c, domain: d}
	if busy, err = b.gather(roots); busy != nil || err != nil {
		return busy, err
	}
	for _, n := range m.reads {
		s := b.storeOf(n)
		s.Retain()
		c.reads = append(c.reads, result{n.graph, s})
	}
	for _, n := range m.flush {
		b.install(n)
	}
	c.flushed = m.flush
	b.apply(m)
	b.chooseStores(roots)
	b.emit()
	for _, earlier := range c.after {
		earlier.dependents = append(earlier.dependents, c)
	}
	return nil, nil
}

func (c *Commit) involve(g *Graph) {
	if !slices.Contains(c.graphs, g) {
		c.graphs = append(c.graphs, g)
	}
}

// buildOn makes c wait for an unfinished commit, and fail with it.
func (c *Commit) buildOn(earlier *Commit) {
	if earlier != nil && !slices.Contains(c.after, earlier) {
		c.after = append(c.after, earlier)
	}
}

// Run does the commit's work, then confirms or undoes its effects.
func (c *Commit) Run(ctx context.Context) error {
	if len(c.graphs) == 0 {
		return nil
	}
	err := c.work(ctx)
	d := c.graphs[0].lock()
	if err != nil {
		c.undo(d, err)
	} else {
		c.confirm(d)
	}
	c.after, c.dependents = nil, nil
	d.Unlock()

	for _, s := range c.used {
		s.Release()
	}
	for _, p := range c.parts {
		p.recycle()
	}
	c.used, c.parts = nil, nil
	if c.err != nil {
		c.dropReads()
	} else if c.flushed == nil {
		for _, g := range c.graphs {
			g.runner.Committed()
		}
	}
	close(c.done)
	return c.err
}

func (c *Commit) work(ctx context.Context) error {
	for _, earlier := range c.after {
		select {
		case <-earlier.done:
			if earlier.err != nil {
				return earlier.err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return c.entered(func() error {
		for _, p := range c.parts {
			if err := p.run(ctx); err != nil {
				return err
			}
		}
		return nil
	})
}

// entered calls f while none of the commit's devices can close.
func (c *Commit) entered(f func() error) error {
	for _, g := range c.graphs {
		if err := g.runner.Enter(); err != nil {
			return fmt.Errorf("%w: %s", err, g.runner.Name())
		}
		defer g.runner.Leave()
	}
	return f()
}

// Deliver passes the bytes of each read, in order, to fill: all of them, or on
// an error none. It is called once, after Run has succeeded.
func (c *Commit) Deliver(fill func(i int, data []byte)) error {
	if len(c.reads) == 0 {
		return nil
	}
	defer c.dropReads()
	return c.entered(func() error {
		for i, r := range c.reads {
			fill(i, r.graph.runner.Host(&r.store.Buffer))
		}
		return nil
	})
}

func (c *Commit) dropReads() {
	for _, r := range c.reads {
		r.store.Release()
	}
	c.reads = nil
}
