package graph

import (
	"context"
	"math/bits"
	"slices"
	"sync/atomic"

	"github.com/lullgraph/lull/internal/prim"
)

// maxDepth is the longest chain of operations that is left uncomputed.
const maxDepth = 1 << 20

// measure derives n's depth and oldest operation from those of its inputs.
func (n *Node) measure() (depth int32, oldest int64) {
	oldest = ageless
	if class := n.op.Class(); class != prim.Source && class != prim.View {
		oldest = n.born
	}
	for in := range n.inputs {
		depth = max(depth, atomic.LoadInt32(&in.depth)+1)
		if in.graph == n.graph {
			oldest = min(oldest, atomic.LoadInt64(&in.oldest))
		}
	}
	return depth, oldest
}

func (n *Node) setMeasure(depth int32, oldest int64) {
	atomic.StoreInt32(&n.depth, depth)
	atomic.StoreInt64(&n.oldest, oldest)
}

// outgrown reports whether n's history should be flushed before it is used.
func (n *Node) outgrown() bool {
	return atomic.LoadInt32(&n.depth) >= maxDepth ||
		atomic.LoadInt64(&n.oldest) < n.graph.stored.Load()-n.graph.budget
}

// flush computes and cuts the older half of n's history. The younger half
// stays, so a gradient over recent operations never depends on when a flush
// happens to fall.
func (n *Node) flush() error {
	d := n.graph.lock()
	var frontier []*Node
	// What is made from a released tensor fails by itself when it is used.
	if d.verify(n) == nil {
		frontier = d.oldHistory(n)
	}
	d.Unlock()
	if len(frontier) > 0 {
		c, err := Begin(context.Background(), &Marks{flush: frontier}, false)
		if err != nil {
			return err
		}
		if err := c.Run(context.Background()); err != nil {
			return err
		}
	}

	d = n.graph.lock()
	defer d.Unlock()
	defer d.endWalk()
	for _, m := range d.walk([]*Node{n}, func(m *Node) bool { return !m.isCut() }) {
		if !m.isCut() {
			// What could not be cut is made younger, or each use would try again.
			depth, oldest := m.measure()
			m.setMeasure(min(depth, maxDepth*3/4), max(oldest, m.graph.stored.Load()-m.graph.budget*3/4))
		}
	}
	return nil
}

// oldHistory returns the nodes that separate the older half of root's history
// from the younger.
func (d *domain) oldHistory(root *Node) (frontier []*Node) {
	var oldSeq uint64
	if root.depth >= maxDepth {
		middle := root
		for middle.depth > maxDepth/2 && middle.in[0] != nil {
			middle = slices.MaxFunc(slices.Collect(middle.inputs), func(a, b *Node) int { return int(a.depth - b.depth) })
		}
		oldSeq = middle.seq
	}
	g := root.graph
	oldBytes := g.stored.Load() - g.budget/2
	defer d.endWalk()
	d.walk([]*Node{root}, func(n *Node) bool {
		if n.isCut() || n.in[0] == nil {
			return false
		}
		old := n.seq <= oldSeq || n.graph == g && n.born < oldBytes && n.op.Class() != prim.View
		if old && int64(n.bytes()) <= n.graph.runner.Settings().Limit/4 {
			frontier = append(frontier, n)
			return false
		}
		return true
	})
	return frontier
}

// cutFlushed ends the history of nodes that a flush has stored. Each becomes
// an heir of the tensors that it is made from, so that releasing one of those
// still reaches it.
func (d *domain) cutFlushed(nodes []*Node) {
	nodes = slices.DeleteFunc(nodes, func(n *Node) bool { return n.isCut() || n.buf == nil || d.verify(n) != nil })
	for _, n := range nodes {
		n.endHistory()
	}
	order := d.walk(nodes, func(n *Node) bool { return !n.isCut() })
	defer d.endWalk()
	reach := make([]uint64, len(order)) // which of a batch of nodes each is under
	for batch := range slices.Chunk(nodes, 64) {
		clear(reach)
		for i, n := range batch {
			reach[d.position(n)] |= 1 << i
		}
		for i, n := range slices.Backward(order) {
			if !n.isCut() {
				for in := range n.inputs {
					reach[d.position(in)] |= reach[i]
				}
				continue
			}
			for set := reach[i]; set != 0; set &= set - 1 {
				n.hold.heirs = append(n.hold.heirs, batch[bits.TrailingZeros64(set)].hold)
			}
		}
	}
	for _, n := range nodes {
		n.hold.cut = true
		n.setMeasure(0, ageless)
		n.forget()
	}
}
