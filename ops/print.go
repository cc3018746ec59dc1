package ops

import (
	"context"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/lullgraph/lull/graph"
	"github.com/lullgraph/lull/internal/fault"
	"github.com/lullgraph/lull/internal/flat"
	"github.com/lullgraph/lull/internal/prim"
)

// NumPy's default print options.
const (
	printThreshold = 1000
	printEdge      = 3
	printWidth     = 75
)

// String computes t and formats it as NumPy's print does, with only the edges
// of a large tensor. If that fails, it returns the error's text.
func (t Tensor) String() string {
	if !t.ok() {
		return t.propagate("String").node().Failure().Error()
	}
	p := printer{shape: t.Shape(), elided: make([]bool, t.rank())}
	shown := t
	for axis, n := range t.shape() {
		if n > 2*printEdge && prim.Count(t.shape()) > printThreshold {
			shown = Concat(axis, shown.Slice(axis, 0, printEdge), shown.Slice(axis, -printEdge, End))
			p.shape[axis], p.elided[axis] = 2*printEdge, true
		}
	}
	scalars, err := shown.scalars(context.Background())
	switch {
	case err != nil:
		return fault.Here().Wrap("String", err).Error()
	case len(scalars) == 0:
		return "[]"
	case t.rank() == 0:
		return formatScalar(t.dtype(), scalars[0])
	}
	p.words = formatElements(t.dtype(), scalars)
	p.block(0)
	return p.out.String()
}

// scalars computes t and returns the bits of its elements.
func (t Tensor) scalars(ctx context.Context) (scalars []uint64, err error) {
	if !t.ok() {
		return nil, t.node().Failure()
	}
	var marks graph.Marks
	marks.Read(t.node(), nil)
	c, err := graph.Begin(ctx, &marks, false)
	if err != nil {
		return nil, err
	}
	if err := c.Run(ctx); err != nil {
		return nil, err
	}
	size := t.dtype().Size()
	data := make(rawBytes, prim.Count(t.shape())*size)
	if err := c.Deliver(func(int) flat.Destination { return data }); err != nil {
		return nil, err
	}
	for element := range slices.Chunk(data, size) {
		var word [8]byte
		copy(word[:], element)
		scalars = append(scalars, binary.LittleEndian.Uint64(word[:]))
	}
	return scalars, nil
}

// rawBytes is a flat.Destination of the right size.
type rawBytes []byte

func (b rawBytes) Room() []byte     { return b }
func (b rawBytes) Fill(data []byte) { copy(b, data) }

// printer lays out formatted elements in nested brackets.
type printer struct {
	shape  []int
	elided []bool
	words  []string // those not yet written
	out    strings.Builder
}

func (p *printer) block(axis int) {
	rank := len(p.shape)
	indent := strings.Repeat(" ", axis+1)
	p.out.WriteByte('[')
	if axis == rank-1 {
		p.row(indent)
	} else {
		gap := strings.Repeat("\n", rank-axis-1) + indent
		for i := range p.shape[axis] {
			if i == printEdge && p.elided[axis] {
				p.out.WriteString(gap + "...")
			}
			if i > 0 {
				p.out.WriteString(gap)
			}
			p.block(axis + 1)
		}
	}
	p.out.WriteByte(']')
}

// row writes the last axis, wrapping where the closing brackets would not fit.
func (p *printer) row(indent string) {
	last := len(p.shape) - 1
	var line string
	add := func(word string) {
		if line != "" && len(indent)+len(line)+1+len(word) > printWidth-len(p.shape) {
			p.out.WriteString(strings.TrimRight(line, " ") + "\n" + indent)
			line = ""
		}
		if line != "" {
			line += " "
		}
		line += word
	}
	for i, word := range p.words[:p.shape[last]] {
		if i == printEdge && p.elided[last] {
			add("...")
		}
		add(word)
	}
	p.words = p.words[p.shape[last]:]
	p.out.WriteString(line)
}
