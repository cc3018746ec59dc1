// Package sink lets a bridge add its library's arrays to what a transaction can
// read into, without package txn linking that library.
package sink

import (
	"reflect"
	"sync"

	"github.com/lullgraph/lull/internal/prim"
)

// Adapter checks that dst can receive a tensor. It returns a *[]T to read into, and
// a function that then puts those elements in dst.
type Adapter func(dst any, dtype prim.DType, shape []int) (slice any, fill func(), err error)

var adapters sync.Map

// Register adds the adapter of destinations of type T. A bridge calls it from init.
func Register[T any](adapt func(dst T, dtype prim.DType, shape []int) (any, func(), error)) {
	adapters.Store(reflect.TypeFor[T](), Adapter(func(dst any, dtype prim.DType, shape []int) (any, func(), error) {
		return adapt(dst.(T), dtype, shape)
	}))
}

// Lookup returns the adapter for dst, or nil.
func Lookup(dst any) Adapter {
	found, _ := adapters.Load(reflect.TypeOf(dst))
	adapter, _ := found.(Adapter)
	return adapter
}
