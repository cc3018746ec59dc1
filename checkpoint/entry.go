package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/lullgraph/lull/device"
	"github.com/lullgraph/lull/graph"
	"github.com/lullgraph/lull/internal/handle"
	"github.com/lullgraph/lull/internal/prim"
	"github.com/lullgraph/lull/ops"
	"github.com/lullgraph/lull/txn"
)

// blob is bytes in a file: a section of it, or a member of an archive.
type blob interface {
	Size() int64
	// from returns the bytes from an offset on. If they have a checksum, a reader of
	// all of them fails at their end on a mismatch.
	from(offset int64) (io.Reader, error)
}

type section struct{ *io.SectionReader }

func (s *section) from(offset int64) (io.Reader, error) {
	return io.NewSectionReader(s, offset, s.Size()-offset), nil
}

// entry is a tensor, and where its elements are.
type entry struct {
	Info
	data      blob
	offset    int64 // of the first element, in bytes
	strides   []int // in elements; nil for row-major
	bigEndian bool
}

// maxExpansion is the most that a tensor whose strides repeat elements may outgrow them by.
const maxExpansion = 256 << 20

// span returns how many elements lie between the first and the last, with both. It is
// a float until it is known to be small.
func (e *entry) span() float64 {
	count := prim.Count(e.Shape)
	if e.strides == nil || count == 0 {
		return float64(count)
	}
	span := 1.0
	for axis, n := range e.Shape {
		span += float64(n-1) * float64(e.strides[axis])
	}
	return span
}

func negative(n int) bool { return n < 0 }

func (e *entry) check() error {
	switch {
	case len(e.Shape) >= prim.MaxRank && e.strides != nil || len(e.Shape) > prim.MaxRank:
		return damaged("it has %d axes, past the limit", len(e.Shape))
	case slices.ContainsFunc(e.Shape, negative) || !prim.Fits(e.Shape):
		return damaged("its shape %v is negative or past the limit of %d elements", e.Shape, prim.MaxElements)
	case e.offset < 0 || e.strides != nil && (len(e.strides) != len(e.Shape) || slices.ContainsFunc(e.strides, negative)):
		return damaged("shape %v has strides %v and offset %d", e.Shape, e.strides, e.offset)
	}
	size := float64(e.DType.Size())
	switch needed := e.span() * size; {
	case needed > 0 && needed+float64(e.offset) > float64(e.data.Size()):
		return damaged("%v of shape %v needs %.0f bytes, and the file has %d for it; is it cut short?", e.DType, e.Shape, needed, max(e.data.Size()-e.offset, 0))
	case float64(prim.Count(e.Shape))*size > needed+maxExpansion:
		return damaged("its strides repeat %.0f bytes to shape %v, past the limit of %d more", needed, e.Shape, maxExpansion)
	}
	for axis, stride := range prim.Strides(e.Shape) {
		if e.strides != nil && e.Shape[axis] > 1 && e.strides[axis] != stride && prim.Count(e.Shape) > 0 {
			return nil
		}
	}
	e.strides = nil
	return nil
}

// load returns the tensor, with one hold.
func (e *entry) load(dev *device.Device) (ops.Tensor, error) {
	if err := cmp.Or(e.Err, ops.Zeros(dev, ops.Bool).Err()); err != nil {
		return ops.Tensor{}, err
	}
	shape := e.Shape
	if e.strides != nil {
		shape = []int{int(e.span())}
	}
	flat, err := e.stream((*graph.Graph)(dev), shape)
	if err != nil || e.strides == nil {
		return ops.Tensor(handle.Of(flat)), err
	}
	stored, t := ops.Tensor(handle.Of(flat)), e.arrange(flat)
	return t, txn.New().Keep(t).Release(stored).Commit(context.Background())
}

func (e *entry) stream(g *graph.Graph, shape []int) (*graph.Node, error) {
	size := e.DType.Size()
	left := int64(prim.Count(shape) * size)
	whole := e.offset+left == e.data.Size()
	var in io.Reader
	return g.Stream(prim.DType(e.DType), shape, func(piece []byte) (err error) {
		if in == nil {
			if in, err = e.data.from(e.offset); err != nil {
				return err
			}
		}
		_, err = io.ReadFull(in, piece)
		if left -= int64(len(piece)); err == nil && left == 0 && whole {
			_, err = io.Copy(io.Discard, in) // for the checksum
		}
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return damaged("its data is cut short")
		}
		for i := 0; e.DType == ops.Bool && i < len(piece); i++ {
			piece[i] = min(piece[i], 1)
		}
		for i := 0; e.bigEndian && i < len(piece); i += size {
			slices.Reverse(piece[i : i+size])
		}
		return err
	})
}

// arrange views the span with the entry's strides. Each axis, the widest first, is a
// window over what is left of it.
func (e *entry) arrange(n *graph.Node) ops.Tensor {
	axes := make([]int, len(e.Shape))
	for axis := range axes {
		axes[axis] = axis
	}
	slices.SortStableFunc(axes, func(a, b int) int { return cmp.Compare(e.strides[b], e.strides[a]) })
	order := make([]int, len(axes))
	for i, axis := range axes {
		length, shape := e.Shape[axis], n.Shape()
		shape = slices.Concat([]int{shape[0] - (length-1)*e.strides[axis], length}, shape[1:])
		if !prim.Fits(shape) {
			return ops.Tensor(handle.Failed(unsupported("the strides %v of shape %v", e.strides, e.Shape)))
		}
		n = n.Graph().Apply(prim.Window, n.DType(), shape, []int{0, 1, e.strides[axis]}, 0, n)
		order[axis] = len(axes) - 1 - i
	}
	return ops.Tensor(handle.Of(n)).Squeeze(0).Permute(order...)
}

func (r *Reader) loadEntry(dev *device.Device, e *entry) (ops.Tensor, error) {
	t, err := e.load(dev)
	if err != nil {
		err = r.wrap(fmt.Errorf("tensor %q: %w", e.Name, err))
		return ops.Tensor(handle.Failed(err)), err
	}
	return t, nil
}
