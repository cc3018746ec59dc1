package api

import "unsafe"

// Alloc returns device memory.
func (d *Driver) Alloc(size int) (addr uintptr, err error) {
	err = d.call(d.memAlloc, uintptr(unsafe.Pointer(&addr)), uintptr(size))
	return addr, err
}

// Free undoes Alloc.
func (d *Driver) Free(addr uintptr) error { return d.call(d.memFree, addr) }

// AllocPinned returns host memory that the GPU can copy without the host's help.
func (d *Driver) AllocPinned(size int) (addr uintptr, err error) {
	err = d.call(d.hostAlloc, uintptr(unsafe.Pointer(&addr)), uintptr(size), 0)
	return addr, err
}

// FreePinned undoes AllocPinned.
func (d *Driver) FreePinned(addr uintptr) error { return d.call(d.hostFree, addr) }

// Pin pins memory that the host already has.
func (d *Driver) Pin(addr uintptr, size int) error { return d.call(d.register, addr, uintptr(size), 0) }

// Unpin undoes Pin.
func (d *Driver) Unpin(addr uintptr) error { return d.call(d.unregister, addr) }

// ToDevice queues a copy. If data is pinned, it is read when the copy runs, and
// otherwise before ToDevice returns.
func (d *Driver) ToDevice(addr uintptr, data []byte, s Stream) error {
	return d.call(d.toDevice, addr, uintptr(unsafe.Pointer(&data[0])), uintptr(len(data)), uintptr(s))
}

// ToHost queues a copy. The caller keeps data alive until it has run.
func (d *Driver) ToHost(data []byte, addr uintptr, s Stream) error {
	return d.call(d.toHost, uintptr(unsafe.Pointer(&data[0])), addr, uintptr(len(data)), uintptr(s))
}

// OnDevice queues a copy within a GPU.
func (d *Driver) OnDevice(to, from uintptr, size int, s Stream) error {
	return d.call(d.onDevice, to, from, uintptr(size), uintptr(s))
}

// Between queues a copy from one context to another.
func (d *Driver) Between(to uintptr, toContext Context, from uintptr, fromContext Context, size int, s Stream) error {
	return d.call(d.peer, to, uintptr(toContext), from, uintptr(fromContext), uintptr(size), uintptr(s))
}

// Clear queues the zeroing of device memory.
func (d *Driver) Clear(addr uintptr, size int, s Stream) error {
	return d.call(d.memset, addr, 0, uintptr(size), uintptr(s))
}
