package graph

// scratch is memory that the walks under one lock reuse.
type scratch struct {
	stack []frame
	order []*Node
	notes []note
	base  uint64 // Node.visit of order[0]
}

type frame struct {
	node *Node
	next int // the input to look at next; -1 if none is wanted
}

// scratchLimit is the most entries that scratch keeps between walks.
const scratchLimit = 1 << 14

// walk lists the nodes that roots reach, each once and after its inputs. It
// passes through a node only if descend says so. The list and the positions
// in it are valid until endWalk.
func (d *domain) walk(roots []*Node, descend func(*Node) bool) []*Node {
	s := &d.scratch
	s.base = d.visits + 1
	stack, order := s.stack, s.order
	push := func(n *Node) {
		if n.visit >= s.base {
			return
		}
		f := frame{n, -1}
		if descend(n) {
			f.next = 0
		}
		stack = append(stack, f)
	}
	for _, root := range roots {
		for push(root); len(stack) > 0; {
			f := &stack[len(stack)-1]
			if f.next >= 0 {
				if in := f.node.input(f.next); in != nil {
					f.next++
					push(in)
					continue
				}
			}
			f.node.visit = s.base + uint64(len(order))
			order = append(order, f.node)
			f.node, stack = nil, stack[:len(stack)-1]
		}
	}
	d.visits += uint64(len(order))
	s.stack, s.order = stack, order
	return order
}

// position returns where the current walk listed n.
func (d *domain) position(n *Node) int { return int(n.visit - d.scratch.base) }

// reached reports whether the current walk listed n.
func (d *domain) reached(n *Node) bool { return n.visit >= d.scratch.base }

func (d *domain) endWalk() {
	s := &d.scratch
	if cap(s.order) > scratchLimit {
		*s = scratch{}
		return
	}
	clear(s.order)
	clear(s.notes)
	s.order, s.notes = s.order[:0], s.notes[:0]
}
