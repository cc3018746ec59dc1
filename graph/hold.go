package graph

import (
	"slices"

	"github.com/lullgraph/lull/internal/fault"
)

// hold is what marks have done to a node.
type hold struct {
	holdState
	// heirs are the flushed tensors made from this one. They have dropped
	// their inputs, so a release has to find them from this side.
	heirs []*hold
	// low is a lower bound on the seq of the node and of every ancestor that a
	// gradient could have reached before the cut.
	low uint64
}

// holdState is the part of a hold that a failed commit puts back.
type holdState struct {
	count int   // from uploads and Keep
	owned bool  // it is a Var's value
	cut   bool  // its history has ended, so its ancestors no longer matter
	gone  error // why it can no longer be read

	maker   *Commit // gave it its first hold, and has not finished
	changer *Commit // last changed this state, and has not finished
}

func (h *holdState) held() bool { return h.count > 0 || h.owned }

func (n *Node) isCut() bool { return n.hold != nil && n.hold.cut }

// released is the error of a tensor whose last hold a mark removed.
type released struct {
	mark string
	site fault.Site
}

func (r *released) Unwrap() error { return fault.ErrReleased }

func (r *released) Error() string {
	return "tensor was released: " + r.mark + " at " + r.site.String() +
		" removed the last hold on it or on a tensor that it is made from;" +
		" to outlive its source, such as a Var's old value, state must be kept or be a Var itself"
}

// releaseMark says that no node below seq has been released since clock.
type releaseMark struct{ clock, seq uint64 }

// maxReleaseMarks bounds the log. Forgetting a mark only lengthens a walk.
const maxReleaseMarks = 64

// noteRelease records that nodes from seq up may have been released. The log
// rises in both clock and seq.
func (d *domain) noteRelease(seq uint64) {
	log := d.releases
	for len(log) > 0 && log[len(log)-1].seq >= seq {
		log = log[:len(log)-1]
	}
	if len(log) == maxReleaseMarks {
		log[1].seq = log[0].seq
		log = slices.Delete(log, 0, 1)
	}
	d.clock++
	d.releases = append(log, releaseMark{d.clock, seq})
}

// current reports whether n was found readable and nothing old enough to be
// its ancestor has been released since.
func (d *domain) current(n *Node) bool {
	if n.checked == 0 {
		return false
	}
	for i := len(d.releases) - 1; i >= 0 && d.releases[i].clock > n.checked; i-- {
		if d.releases[i].seq <= n.seq {
			return false
		}
	}
	return true
}

// verify returns the hold of a released tensor that root is made from, or nil.
// It remembers its answers, so a growing history is not walked again and again.
func (d *domain) verify(root *Node) *hold {
	stack := append(make([]frame, 0, 16), frame{node: root})
	for len(stack) > 0 {
		f := &stack[len(stack)-1]
		n := f.node
		if n.isCut() {
			if n.hold.gone != nil {
				return n.hold
			}
		} else if f.next > 0 || !d.current(n) {
			if in := n.input(f.next); in != nil {
				f.next++
				stack = append(stack, frame{node: in})
				continue
			}
		}
		n.checked = d.clock
		stack = stack[:len(stack)-1]
	}
	return nil
}
