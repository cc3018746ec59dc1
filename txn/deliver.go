package txn

import (
	"fmt"
	"reflect"
	"slices"
	"unsafe"

	"github.com/lullgraph/lull/graph"
	"github.com/lullgraph/lull/internal/fault"
	"github.com/lullgraph/lull/internal/flat"
	"github.com/lullgraph/lull/internal/hostmem"
	"github.com/lullgraph/lull/internal/prim"
	"github.com/lullgraph/lull/internal/sink"
	"github.com/lullgraph/lull/ops"
)

// destination is a user's variable and the tensor that it will receive.
type destination struct {
	variable reflect.Value // a slice or an element
	node     *graph.Node
	to       prim.DType
	then     func() // puts the elements in another library's array
}

func newDestination(n *graph.Node, dst any) (destination, error) {
	pointer := reflect.ValueOf(dst)
	if pointer.Kind() != reflect.Pointer || pointer.IsNil() {
		return destination{}, fault.New(ops.ErrDType, "Read", "the destination is %T; it must be a *[]T or *T that is not nil", dst)
	}
	d := destination{variable: pointer.Elem(), node: n}
	if d.variable.Kind() == reflect.Struct {
		if adapt := sink.Lookup(dst); adapt != nil {
			slice, then, err := adapt(dst, n.DType(), slices.Clone(n.Shape()))
			if err != nil {
				return d, err
			}
			d.variable, d.then = reflect.ValueOf(slice).Elem(), then
		}
	}
	element, isSlice := d.variable.Type(), d.variable.Kind() == reflect.Slice
	if isSlice {
		element = element.Elem()
	}
	switch d.to = prim.Of(element); {
	case d.to == 0:
		return d, fault.New(ops.ErrDType, "Read", "the destination is %T; its elements must be numbers or bool, or its bridge in interop must be imported", dst)
	case !n.DType().Widens(d.to):
		return d, fault.New(ops.ErrDType, "Read", "%T cannot hold every %v; convert the tensor with Cast", dst, n.DType())
	case !isSlice && d.count() != 1:
		return d, fault.New(ops.ErrShape, "Read", "%T holds one element, but the tensor has shape %v", dst, n.Shape())
	}
	return d, nil
}

func (d destination) count() int { return prim.Count(d.node.Shape()) }

// grows reports whether the destination needs a new array.
func (d destination) grows() bool {
	return d.variable.Kind() == reflect.Slice && d.variable.Cap() < d.count()
}

// checkRoom refuses reads whose new arrays the host cannot hold beside the
// tensors, because Go's heap running out is fatal.
func checkRoom(reads []destination) error {
	var arrays int64
	for _, d := range reads {
		if d.grows() {
			arrays += int64(d.count() * d.to.Size())
		}
	}
	if arrays < 1<<20 {
		return nil
	}
	tensors := reads[0].node.Graph().Runner().Stats().BytesLive
	var results int64
	for _, d := range reads {
		results += int64(d.count() * d.node.DType().Size())
	}
	// A result may already be among the live bytes.
	if tensors = max(tensors, results); arrays+tensors > hostmem.Total()/10*9 {
		return fmt.Errorf("%w: the reads need %d bytes beside %d of tensors, and the host has %d",
			fault.ErrOutOfMemory, arrays, tensors, hostmem.Total())
	}
	return nil
}

func deliver(c *graph.Commit, reads []destination) error {
	return c.Deliver(func(i int) flat.Destination { return &reads[i] })
}

// known returns the bytes of the array that the read will be copied to as it is,
// or nil.
func (d destination) known() []byte {
	if d.variable.Kind() != reflect.Slice || d.grows() || d.to.Size() != d.node.DType().Size() {
		return nil
	}
	return unsafe.Slice((*byte)(d.variable.UnsafePointer()), d.count()*d.to.Size())
}

// array gives the destination its length, and returns its first element.
func (d destination) array() unsafe.Pointer {
	if d.variable.Kind() != reflect.Slice {
		return d.variable.Addr().UnsafePointer()
	}
	n := d.count()
	if d.grows() {
		d.variable.Set(reflect.MakeSlice(d.variable.Type(), n, n))
	}
	d.variable.SetLen(n)
	return d.variable.UnsafePointer()
}

// Room returns the end of the destination. Widening from there runs forwards,
// and so never overwrites an element that it has yet to read.
func (d destination) Room() []byte {
	all := unsafe.Slice((*byte)(d.array()), d.count()*d.to.Size())
	return all[len(all)-d.count()*d.node.DType().Size():]
}

func (d destination) Fill(data []byte) {
	if d.then != nil {
		defer d.then()
	}
	n, at := d.count(), d.array()
	switch from := d.node.DType(); {
	case from.Size() == d.to.Size():
		copy(unsafe.Slice((*byte)(at), len(data)), data)
	case d.to == prim.Float32:
		widen(unsafe.Slice((*float32)(at), n), from, data)
	case d.to == prim.Float64:
		widen(unsafe.Slice((*float64)(at), n), from, data)
	// A value that fits has the same bits in the signed and the unsigned type.
	case d.to.Size() == 2:
		widen(unsafe.Slice((*int16)(at), n), from, data)
	case d.to.Size() == 4:
		widen(unsafe.Slice((*int32)(at), n), from, data)
	default:
		widen(unsafe.Slice((*int64)(at), n), from, data)
	}
}

type number interface {
	int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | float32 | float64
}

func widen[T number](dst []T, from prim.DType, data []byte) {
	switch from {
	case prim.Bool, prim.Uint8:
		convert[uint8](dst, data)
	case prim.Int8:
		convert[int8](dst, data)
	case prim.Uint16:
		convert[uint16](dst, data)
	case prim.Int16:
		convert[int16](dst, data)
	case prim.Uint32:
		convert[uint32](dst, data)
	case prim.Int32:
		convert[int32](dst, data)
	case prim.Float32:
		convert[float32](dst, data)
	default:
		for i, bits := range elements[uint16](data, len(dst)) {
			dst[i] = T(from.Float(uint64(bits)))
		}
	}
}

func convert[S, T number](dst []T, data []byte) {
	for i, v := range elements[S](data, len(dst)) {
		dst[i] = T(v)
	}
}

func elements[S number](data []byte, n int) []S {
	return unsafe.Slice((*S)(unsafe.Pointer(unsafe.SliceData(data))), n)
}
