package cuda

import (
	"runtime"
	"sync"

	"github.com/lullgraph/lull/internal/hostmem"
	"github.com/lullgraph/lull/internal/prim"
)

// hostBuffers are the parts of Go's heap, which never moves, that a device has
// pinned for its user.
type hostBuffers struct {
	mu    sync.Mutex
	sizes map[uintptr]int
	bytes int64
}

// directBytes is the least that is copied from or to where it lies. For less, the
// wait that this needs costs more than a copy on the host.
const directBytes = 64 << 10

// has reports whether data is worth copying directly, and is pinned.
func (h *hostBuffers) has(data []byte) bool {
	if len(data) < directBytes {
		return false
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	at := hostmem.AddrOf(data)
	for start, size := range h.sizes {
		if at >= start && at+uintptr(len(data)) <= start+uintptr(size) {
			return true
		}
	}
	return false
}

func (h *hostBuffers) add(addr uintptr, size int, pin func() error) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.bytes+int64(size) > hostmem.Total()/4 || pin() != nil {
		return false
	}
	if h.sizes == nil {
		h.sizes = map[uintptr]int{}
	}
	h.sizes[addr], h.bytes = size, h.bytes+int64(size)
	return true
}

func (h *hostBuffers) remove(addr uintptr) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.bytes -= int64(h.sizes[addr])
	delete(h.sizes, addr)
}

func (g *gpu) HostBuffer(size int) []byte {
	// Go gives so large an array pages of its own, on the heap.
	data := make([]byte, prim.RoundUp(size, directBytes))
	addr, pinned := hostmem.AddrOf(data), len(data)
	if size >= directBytes && g.buffers.add(addr, pinned, func() error { return g.do(func() error { return g.Pin(addr, pinned) }) }) {
		id := g.owned.add(func() error {
			g.buffers.remove(addr)
			return g.Unpin(addr)
		})
		// Unlike a cleanup, a finalizer runs before the memory is reused.
		runtime.SetFinalizer(&data[0], func(*byte) { g.owned.release(g, id) })
	}
	return data[:size:size]
}
