package graph

import (
	"cmp"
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
	into         [][]byte // for each read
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

// Read asks for n's bytes. into is where they will go, if that is known.
func (m *Marks) Read(n *Node, into []byte) {
	m.reads, m.into = append(m.reads, n), append(m.into, into)
}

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
	graphs     []*Graph
	parts      []*part
	callsHost  bool
	explaining bool     // it has no effects, and never runs
	used       []*store // owned until the commit ends
	reads      []result // owned until they are delivered
	installs   []install
	flushed    []*Node
	changes    []change
	swaps      []swap
	patches    []patch
	spoiled    bool // they failed half way

	after []*Commit // unfinished commits that this one builds on
	done  chan struct{}
	// queued may be closed before done, once later work on the commit's only
	// device is sure to follow its own.
	queued chan struct{}

	// Guarded by the domain until done is closed.
	dependents []*Commit
	err        error
}

// Begin plans the marks and applies their effects. Run must follow. With
// pipelined, other commits are expected to build on this one while it runs.
func Begin(ctx context.Context, m *Marks, pipelined bool) (*Commit, error) {
	return prepare(ctx, m, pipelined, false)
}

func prepare(ctx context.Context, m *Marks, pipelined, explaining bool) (*Commit, error) {
	roots := m.roots()
	for {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		c := &Commit{done: make(chan struct{}), explaining: explaining}
		if pipelined {
			c.queued = make(chan struct{})
		}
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
	if err := c.involveAll(m, roots); err != nil || len(c.graphs) == 0 {
		return nil, err
	}
	d := c.graphs[0].lock()
	defer d.Unlock()
	defer d.endWalk()
	if busy, err = c.admit(m); busy != nil || err != nil {
		return busy, err
	}
	b, roots := builder{Commit: c, domain: d}, c.findPatches(m, roots)
	if busy, err = b.gather(roots); busy != nil || err != nil {
		return busy, err
	}
	if c.explaining {
		b.rehearse(m, roots)
		return nil, nil
	}
	c.reads = make([]result, len(m.reads))
	for i, n := range m.reads {
		r := &c.reads[i]
		r.graph, r.store, r.Into = n.graph, b.storeOf(n), m.into[i]
		r.Buffer = &r.store.Buffer
		r.store.Retain()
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

// involveAll lists the graphs of the marks, and brings them under one lock.
func (c *Commit) involveAll(m *Marks, roots []*Node) error {
	for _, n := range roots {
		c.involve(n.graph)
	}
	for _, r := range m.releases {
		c.involve(r.node.graph)
	}
	for _, a := range m.sets {
		c.involve(a.v.first.graph)
	}
	for _, g := range c.graphs {
		if g.runner.Closed() {
			return fault.ErrClosed
		}
		if len(c.graphs) > 1 {
			g.share()
		}
	}
	return nil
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
	for i := 0; c.spoiled && i < len(c.patches); i++ {
		c.patches[i].restore()
	}
	c.after, c.dependents, c.patches = nil, nil, nil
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

// work runs the parts. On one device it needs only that earlier commits are
// queued there, so that the device does not stand idle between them.
func (c *Commit) work(ctx context.Context) error {
	oneDevice := len(c.graphs) == 1 && !c.callsHost
	if err := c.follow(ctx, oneDevice); err != nil {
		return err
	}
	if oneDevice && len(c.parts) == 1 && c.patches == nil {
		c.parts[0].program.Queued = c.queued
	}
	err := c.entered(func() error {
		for _, p := range c.parts {
			if err := p.run(ctx); err != nil {
				return err
			}
		}
		return nil
	})
	// What went wrong with the results of a commit that failed is beside the point.
	if err = cmp.Or(c.follow(ctx, false), err); err != nil || c.patches == nil {
		return err
	}
	return c.entered(c.writePatches)
}

// follow waits until the commits that c builds on are done, or only queued.
func (c *Commit) follow(ctx context.Context, early bool) error {
	for _, earlier := range c.after {
		var queued <-chan struct{}
		if early {
			queued = earlier.queued
		}
		select {
		case <-queued:
		case <-earlier.done:
			if earlier.err != nil {
				return earlier.err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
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
