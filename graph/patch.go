package graph

import (
	"context"
	"slices"

	"github.com/lullgraph/lull/internal/flat"
	"github.com/lullgraph/lull/internal/prim"
)

// patch is a Set of a Var to its own value with one slice replaced. It is written in
// place once all else has succeeded, so every reader has seen the old value. The slice
// that it overwrites is saved first, in case writing fails half way.
type patch struct {
	set                    int // its position among the marks
	graph                  *Graph
	dtype                  prim.DType
	shape, piece           []int
	axis                   int
	start                  uint64
	value, replaced        *Node // the Var's old value, and its slice
	old, saved, slice, new *store
}

// patchBytes is the least that is patched. Less is copied sooner than a GPU is waited
// for again.
const patchBytes = 256 << 10

// findPatches returns the roots with the slice of each patch in place of its value. The
// old value must be the Var's alone, and stay in no result.
func (c *Commit) findPatches(m *Marks, roots []*Node) []*Node {
	var shared map[*store]bool
	at := len(roots)
	for i, a := range slices.Backward(m.sets) {
		if a.value == nil {
			continue
		}
		at--
		n, old := a.value, a.v.value
		if n.op != prim.Update || n.buf != nil || n.hold != nil || n.bytes() < patchBytes || n.in[1].bytes() == 0 {
			continue
		}
		if n.in[0].base() != old || old.buf == nil || old.hold.count > 0 || old.hold.changer != nil || old.buf.Shared() {
			continue
		}
		if shared == nil {
			roots, shared = slices.Clone(roots), aliased(roots)
		}
		if !shared[old.buf] {
			replaced := &Node{graph: n.graph, op: prim.Slice, dtype: n.dtype, shape: n.in[1].shape, scalar: n.scalar, in: [2]*Node{n.in[0]}, more: &extra{attr: n.attr(), site: n.site()}}
			roots[at] = n.in[1]
			roots = append(roots, replaced)
			c.patches = append(c.patches, patch{
				set: i, graph: n.graph, dtype: n.dtype, shape: n.shape, piece: n.in[1].shape, axis: n.attr()[0], start: n.scalar,
				value: old, replaced: replaced, old: old.buf,
			})
		}
	}
	return roots
}

// aliased returns the stores that some roots, or the slices that they put, already are.
func aliased(roots []*Node) map[*store]bool {
	stores := map[*store]bool{}
	for _, n := range roots {
		if stores[n.base().buf] = true; n.op == prim.Update && n.in[1] != nil {
			stores[n.in[1].base().buf] = true
		}
	}
	return stores
}

// storeOfSet returns the buffer of the value that mark number i gives its Var.
func (b *builder) storeOfSet(i int, value *Node) *store {
	at := slices.IndexFunc(b.patches, func(p patch) bool { return p.set == i })
	if at < 0 {
		return b.storeOf(value)
	}
	p := &b.patches[at]
	p.saved, p.slice, p.new = b.storeOf(p.replaced), b.storeOf(value.in[1]), &store{maker: b.Commit}
	p.new.Size = p.old.Size
	b.use(p.old)
	b.use(p.new)
	return p.new
}

// patchProgram returns the program of the patches on one device, or nil.
func (c *Commit) patchProgram(g *Graph) *flat.Program {
	own := slices.DeleteFunc(slices.Clone(c.patches), func(p patch) bool { return p.graph != g })
	if len(own) == 0 {
		return nil
	}
	program := &flat.Program{InPlace: true}
	var outputs []int
	for _, p := range own {
		program.Inputs = append(program.Inputs, &p.slice.Buffer)
		in := []int{program.Add(prim.Lit, p.dtype, p.shape, nil, nil, 0), program.Add(prim.Input, p.dtype, p.piece, nil, nil, 0)}
		outputs = append(outputs, program.Add(prim.Update, p.dtype, p.shape, in, []int{p.axis, 1}, p.start))
	}
	for i, p := range own {
		program.Output(outputs[i], &p.old.Buffer)
	}
	return program
}

// writePatches cannot be cancelled.
func (c *Commit) writePatches() error {
	for _, g := range c.graphs {
		if program := c.patchProgram(g); program != nil {
			if err := g.runner.Run(context.Background(), program); err != nil {
				c.spoiled = true
				return err
			}
		}
	}
	for _, p := range c.patches {
		p.new.Take(&p.old.Buffer)
	}
	return nil
}

// restore puts the saved slice back into an old value that may be half written. The device
// has just failed, so that is left to the next commit that needs it, as a Var's first value is.
func (p *patch) restore() {
	g, n := p.graph, p.value
	p.saved.maker = nil
	mended := &Node{graph: g, op: prim.Update, dtype: p.dtype, shape: p.shape, scalar: p.start, oldest: ageless, more: &extra{attr: []int{p.axis}}}
	mended.in = [2]*Node{g.leaf(p.dtype, p.shape, p.old), g.leaf(p.dtype, p.piece, p.saved)}
	n.detach()
	n.op, n.in[0], n.more = prim.Reshape, mended, &extra{site: n.site(), pinned: []*store{p.old, p.saved}}
}
