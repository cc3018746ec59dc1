package jit

import (
	"runtime"
	"unsafe"

	"github.com/lullgraph/lull/internal/hostmem"
)

// routines is executable memory, which is unmapped when nothing refers to it.
type routines struct{ addr uintptr }

func load(code []byte) (*routines, error) {
	region, err := hostmem.Executable(code)
	if err != nil {
		return nil, err
	}
	publish(region.Addr, region.Addr+uintptr(region.Size))
	r := &routines{region.Addr}
	runtime.AddCleanup(r, hostmem.Region.Unmap, region)
	return r, nil
}

func (r *routines) call(entry int, args unsafe.Pointer) {
	enter(r.addr+uintptr(entry), args)
	runtime.KeepAlive(r)
}

// Probe returns why this process cannot run generated code, or nil.
func (isa ISA) Probe() error {
	m := isa.machine()
	m.ret(false)
	_, err := load(m.code())
	return err
}
