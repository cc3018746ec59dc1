package graph

import (
	"slices"

	"github.com/lullgraph/lull/internal/prim"
)

// builder turns one walk of the graph into a commit's work.
type builder struct {
	*Commit
	*domain
	order []*Node
	notes []note

	recomputes   bool   // some node has been computed before
	verifiedDied uint64 // the lowest seq released that verify has seen; 0 if none
	// holds has, in a rehearsal, what each hold that the marks touch would become.
	holds map[*Node]*holdState
}

// note is what a builder knows of the node at the same position in its walk.
type note struct {
	store    *store // where its value is or will be, if anywhere
	part     *part  // the last to which it was added
	at       int    // its position in that part's program
	level    int32  // the most transfers on a path to it
	computed bool   // by this commit
	wanted   bool   // it is marked, or feeds a node that was never computed
	doomed   bool   // this commit releases something that it is made from
}

func (b *builder) note(n *Node) *note { return &b.notes[b.position(n)] }

// gather lists what the roots need, and checks that all of it can be read.
func (b *builder) gather(roots []*Node) (busy *Commit, err error) {
	b.order = b.walk(roots, func(n *Node) bool { return n.buf == nil && (n.hold == nil || n.hold.gone == nil) })
	b.notes = slices.Grow(b.scratch.notes, len(b.order))[:len(b.order)]
	b.scratch.notes = b.notes
	for i, n := range b.order {
		if n.graph != b.graphs[0] {
			b.involve(n.graph)
		}
		dead := n.hold
		if n.buf != nil && !n.isCut() {
			dead = b.verify(n)
		}
		if dead != nil && dead.gone != nil {
			if dead.changer != nil { // the release may yet be undone
				return dead.changer, nil
			}
			return nil, dead.gone
		}
		if n.hold != nil {
			b.buildOn(n.hold.maker)
		}
		if n.buf == nil {
			b.notes[i].computed = true
			b.callsHost = b.callsHost || n.op == prim.Host
			b.recomputes = b.recomputes || n.runs > 0
			continue
		}
		if maker := n.buf.maker; maker != nil && maker.err != nil {
			return nil, maker.err
		}
		b.buildOn(n.buf.maker)
		b.notes[i].store = n.buf
	}
	for i := range b.notes {
		if s := b.notes[i].store; s != nil {
			b.use(s)
		}
	}
	return nil, nil
}

func (b *builder) use(s *store) {
	s.Retain()
	b.used = append(b.used, s)
}

// storeOf returns the buffer that has, or will have, n's value.
func (b *builder) storeOf(n *Node) *store {
	for b.note(n).store == nil && n.op.Aliases() {
		n = n.in[0]
	}
	note := b.note(n)
	if note.store == nil {
		note.store = &store{maker: b.Commit}
		note.store.Size = n.bytes()
		b.use(note.store)
	}
	return note.store
}

// install leaves n stored after the commit.
func (b *builder) install(n *Node) {
	if b.note(n).computed && b.explaining {
		b.storeOf(n)
	} else if b.note(n).computed {
		b.installs = append(b.installs, install{n, b.storeOf(n)})
		n.graph.age(n.bytes())
	}
}

var unheld holdState

// holdOf returns n's hold as the commit leaves it. The caller must not change it.
func (b *builder) holdOf(n *Node) *holdState {
	switch {
	case b.explaining && b.holds[n] != nil:
		return b.holds[n]
	case n.hold != nil:
		return &n.hold.holdState
	}
	return &unheld
}

// chooseStores stores the first values of Vars, and nodes that are computed
// again and again: on the second time those at the edge of the repeated work,
// and on the third all of them, as far as the budget goes.
func (b *builder) chooseStores(roots []*Node) {
	if b.recomputes {
		b.findEdges(roots)
	}
	var spent int64
	for i, n := range b.order {
		note := &b.notes[i]
		if !note.computed {
			continue
		}
		runs, class, h := min(n.runs+1, 3), n.op.Class(), b.holdOf(n)
		if !b.explaining {
			n.runs = runs
		}
		switch {
		case h.owned && n.buf == nil:
			b.install(n)
		case runs == 1 || h.cut || class == prim.Source || class == prim.View || note.doomed:
		case runs == 3 || note.wanted:
			if bytes := int64(n.bytes()); spent+bytes <= n.graph.budget {
				spent += bytes
				b.install(n)
			}
		}
	}
}

// findEdges fills in which nodes are wanted and which are doomed.
func (b *builder) findEdges(roots []*Node) {
	for _, n := range roots {
		b.note(n).wanted = true
	}
	for i, n := range slices.Backward(b.order) {
		isView := n.op.Class() == prim.View
		if b.notes[i].computed && (isView && b.notes[i].wanted || !isView && n.runs == 0) {
			for in := range n.inputs {
				b.note(in).wanted = true
			}
		}
	}
	for i, n := range b.order {
		if h := b.holdOf(n); h.cut {
			b.notes[i].doomed = h.gone != nil
		} else if b.notes[i].computed {
			for in := range n.inputs {
				b.notes[i].doomed = b.notes[i].doomed || b.note(in).doomed
			}
		}
	}
}
