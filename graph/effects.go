package graph

import "slices"

// change is a hold as it was before a commit touched it.
type change struct {
	node     *Node // nil for an heir
	hold     *hold
	before   holdState
	attached bool // the commit gave the node its buffer
	died     bool // the commit removed its last hold
}

// swap is a Var whose value a commit replaced.
type swap struct {
	v        *Var
	old, new *Node
}

// install is a buffer that a node gets if the commit succeeds.
type install struct {
	node  *Node
	store *store
}

// admit checks that the holds which m changes may be changed now. Two
// unfinished commits change the same hold only if the later builds on the
// earlier, so that undoing them in reverse restores it.
func (c *Commit) admit(m *Marks) (busy *Commit, err error) {
	claim := func(n *Node) {
		switch h := n.hold; {
		case h == nil || h.changer == nil:
		case h.changer == h.maker:
			c.buildOn(h.maker)
		default:
			busy = h.changer
		}
	}
	for _, n := range m.keeps {
		claim(n)
	}
	for _, r := range m.releases {
		claim(r.node)
	}
	for _, a := range m.sets {
		claim(a.v.value)
		if gone := a.v.value.hold.gone; a.value != nil && gone != nil && busy == nil {
			return nil, gone
		}
	}
	return busy, nil
}

// apply makes the marks' effects visible: keeps, sets, drops, then releases.
func (b *builder) apply(m *Marks) {
	for _, n := range m.keeps {
		b.keep(n)
	}
	for i, a := range m.sets {
		if a.value != nil {
			next := a.value.graph.leaf(a.value.dtype, a.value.shape, b.storeOfSet(i, a.value))
			next.hold.low = stampHistory(a.value, next.seq)
			next.hold.owned, next.hold.maker = true, b.Commit
			next.graph.age(next.bytes())
			b.replace(a.v, next, &released{"Set", a.site})
		}
	}
	for _, a := range m.sets {
		if old := a.v.value; a.value == nil && old.hold.owned {
			why := &released{"Drop", a.site}
			tomb := old.graph.leaf(old.dtype, old.shape, nil)
			tomb.hold.gone = why
			b.replace(a.v, tomb, why)
		}
	}
	for _, r := range m.releases {
		if h := r.node.hold; h != nil && h.count > 0 {
			b.touch(r.node, h)
			h.count--
			b.settle(r.node, &released{"Release", r.site})
		}
	}
	if b.verifiedDied != 0 {
		b.noteRelease(b.verifiedDied)
	}
}

// touch records h's state for undo.
func (b *builder) touch(n *Node, h *hold) *change {
	b.changes = append(b.changes, change{node: n, hold: h, before: h.holdState})
	h.changer = b.Commit
	return &b.changes[len(b.changes)-1]
}

func (b *builder) keep(n *Node) {
	first := !n.isCut()
	if first {
		n.endHistory()
	}
	c := b.touch(n, n.hold)
	if first {
		n.hold.cut, n.hold.maker = true, b.Commit
		n.setMeasure(0, ageless)
	}
	if n.buf == nil {
		n.attach(b.storeOf(n))
		n.graph.age(n.bytes())
		c.attached = true
	}
	n.hold.count++
}

func (b *builder) replace(v *Var, next *Node, why *released) {
	old := v.value
	b.touch(next, next.hold)
	b.touch(old, old.hold)
	old.hold.owned = false
	b.settle(old, why)
	v.value = next
	b.swaps = append(b.swaps, swap{v, old, next})
}

// settle releases n, whose hold was just touched, if nothing holds it now.
func (b *builder) settle(n *Node, why *released) {
	if n.hold.held() {
		return
	}
	n.hold.gone = why
	b.changes[len(b.changes)-1].died = true
	// Only verify remembers answers, and only about what it has seen.
	if seen := n.checked != 0 || len(n.hold.heirs) > 0; seen && (b.verifiedDied == 0 || n.seq < b.verifiedDied) {
		b.verifiedDied = n.seq
	}
	for heirs := slices.Clone(n.hold.heirs); len(heirs) > 0; {
		h := heirs[len(heirs)-1]
		heirs = heirs[:len(heirs)-1]
		if !h.held() && h.gone == nil {
			b.touch(nil, h)
			h.gone = why
			heirs = append(heirs, h.heirs...)
		}
	}
}

// confirm makes the effects of a commit that succeeded final.
func (c *Commit) confirm(d *domain) {
	for _, s := range c.used {
		if s.maker == c {
			s.maker = nil
		}
	}
	for _, in := range c.installs {
		n := in.node
		if n.buf == nil && (n.hold == nil || n.hold.gone == nil) {
			n.attach(in.store)
			if n.isCut() { // a Var's first value
				n.forget()
			}
		}
	}
	for _, ch := range c.changes {
		if ch.hold.changer == c {
			ch.hold.changer = nil
		}
		if ch.hold.maker == c {
			ch.hold.maker = nil
		}
		switch {
		case ch.died:
			ch.node.detach()
			ch.node.forget()
			ch.hold.heirs = nil
		case ch.node != nil && ch.node.buf != nil:
			ch.node.forget()
		}
	}
	// A dependent that is undone later must not bring this commit back.
	for _, later := range c.dependents {
		for i := range later.changes {
			before := &later.changes[i].before
			if before.changer == c {
				before.changer = nil
			}
			if before.maker == c {
				before.maker = nil
			}
		}
	}
	if c.flushed != nil {
		d.cutFlushed(c.flushed)
	}
	c.installs, c.changes, c.swaps = nil, nil, nil
}

// undo fails c and every commit built on it, and takes back their effects.
func (c *Commit) undo(d *domain, err error) {
	if c.err != nil {
		return
	}
	c.err = err
	for _, later := range slices.Backward(c.dependents) {
		later.undo(d, err)
	}
	for _, ch := range slices.Backward(c.changes) {
		ch.hold.holdState = ch.before
		if ch.attached {
			ch.node.detach()
		}
	}
	for _, s := range slices.Backward(c.swaps) {
		s.v.value = s.old
		s.new.hold.holdState = holdState{cut: true, gone: err}
		s.new.detach()
	}
	c.installs, c.changes, c.swaps = nil, nil, nil
	d.noteRelease(0)
}
