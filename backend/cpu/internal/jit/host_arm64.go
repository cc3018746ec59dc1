package jit

import (
	"runtime"
	"unsafe"
)

// Supported reports whether this machine can run the instruction set. Other
// systems may not let a program maintain the caches as publish does.
func (isa ISA) Supported() bool {
	return isa == NEON && (runtime.GOOS == "linux" || runtime.GOOS == "darwin")
}

//go:noescape
func enter(code uintptr, args unsafe.Pointer)

// publish makes new code visible to the instruction caches.
func publish(start, end uintptr)
