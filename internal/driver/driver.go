// Package driver is the interface between package sched and the back ends.
package driver

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/lullgraph/lull/internal/fault"
	"github.com/lullgraph/lull/internal/kernel"
	"github.com/lullgraph/lull/internal/pool"
)

// Device is a back end's side of one open device. It is used concurrently.
type Device interface {
	pool.Source
	Name() string
	// Fallback says why the device is slower than its kind can be, or is nil.
	Fallback() error
	// Capacity returns the bytes of memory that the device has.
	Capacity() int64

	// Compile may keep its arguments, and must not change them.
	Compile(k *kernel.Kernel, buffers []kernel.Buffer) (Kernel, error)
	// Upload copies data to the device before it returns.
	Upload(addr uintptr, data []byte) error
	// Host returns bytes that the kernels run so far have written.
	Host(addr uintptr, size int) []byte
	// Close is called once, when nothing runs.
	Close()
}

// Kernel is compiled code. It may run concurrently with itself.
type Kernel interface {
	Run(args *Args) error
}

// Args are the arguments of all the kernels of one run.
type Args struct {
	Buffers []uintptr
	Scalars []uint64
	Context context.Context
	Closed  *atomic.Bool
}

// Stopped returns why the run must end early, or nil.
func (a *Args) Stopped() error {
	if a.Closed.Load() {
		return fault.ErrClosed
	}
	return a.Context.Err()
}

// IndexError is the failure of a Check stage.
type IndexError struct {
	Check       int
	Index, Size int64
}

func (e *IndexError) Error() string {
	return fmt.Sprintf("index %d is outside an axis of length %d", e.Index, e.Size)
}

// Opener opens a device of one kind. variant is what follows the colon in its
// name, and threads is positive.
type Opener func(variant string, threads int) (Device, error)

var openers sync.Map

// Register makes a kind of device available. A back end calls it from init.
func Register(kind string, open Opener) { openers.Store(kind, open) }

// Lookup returns the opener of a kind, or nil.
func Lookup(kind string) Opener {
	found, _ := openers.Load(kind)
	open, _ := found.(Opener)
	return open
}
