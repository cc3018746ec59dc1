package cuda

import (
	"runtime"
	"slices"
	"sync"

	"github.com/lullgraph/lull/backend/cuda/internal/api"
	"github.com/lullgraph/lull/internal/driver"
	"github.com/lullgraph/lull/internal/hostmem"
	"github.com/lullgraph/lull/internal/pool"
)

const (
	// maxPinned bounds a device's staging memory, which the system cannot page out.
	maxPinned = 128 << 20
	// A transfer moves in chunks, so that the host fills or empties one while the
	// GPU copies the next. ringBytes or ringChunks of them are in flight at most.
	chunkBytes = 2 << 20
	ringBytes  = 4 * chunkBytes
	ringChunks = 64
)

// pinnedSource is the pool.Source of staging memory.
type pinnedSource struct{ *gpu }

func (s pinnedSource) Map(size int) (addr uintptr, unmap func(), err error) {
	err = s.do(func() error {
		addr, err = s.AllocPinned(size)
		return err
	})
	return addr, func() { s.tidy(func() error { return s.FreePinned(addr) }) }, err
}

// chunk is pinned memory that a queued copy uses until done.
type chunk struct {
	block *pool.Block
	data  []byte
	done  api.Event
}

// newChunk returns a chunk with no data if pinned memory cannot be had.
func (g *gpu) newChunk(size int) chunk {
	block := g.pinned.TryAlloc(size)
	if block == nil {
		return chunk{}
	}
	return chunk{block: block, data: hostmem.Slice[byte](block.Addr, size)}
}

func (g *gpu) freeChunk(c chunk) {
	if c.block != nil {
		g.pinned.Free(c.block)
	}
	g.recycle(c.done)
}

// ring is the uploads that may still be running.
type ring struct {
	sync.Mutex
	chunks []chunk // oldest first
	bytes  int
	// latest stands for every upload that has returned. Whatever touches device
	// memory on another stream waits for it first.
	latest api.Event
}

func (g *gpu) Upload(addr uintptr, data []byte) error {
	defer runtime.KeepAlive(data)
	if g.buffers.has(data) {
		return g.do(func() error { return g.uploadNow(addr, data) })
	}
	return g.Stream(addr, len(data), func(piece []byte) error {
		data = data[copy(piece, data):]
		return nil
	})
}

func (g *gpu) Stream(addr uintptr, size int, fill func([]byte) error) error {
	return g.do(func() error {
		for done := 0; done < size; done += chunkBytes {
			if err := g.uploadChunk(addr+uintptr(done), min(chunkBytes, size-done), fill); err != nil {
				return err
			}
		}
		return nil
	})
}

// uploadNow copies from where data lies, and waits.
func (g *gpu) uploadNow(addr uintptr, data []byte) error {
	err := g.ToDevice(addr, data, g.uploads)
	if err == nil {
		err = g.finish(g.uploads)
	}
	return g.settle(err, g.uploads)
}

func (g *gpu) uploadChunk(addr uintptr, size int, fill func([]byte) error) error {
	if err := g.retire(size); err != nil {
		return err
	}
	c := g.newChunk(size)
	if c.block == nil {
		c.data = make([]byte, size)
	}
	if err := fill(c.data); err != nil {
		g.freeChunk(c)
		return err
	} else if c.block == nil {
		return g.uploadNow(addr, c.data)
	}
	g.ring.Lock()
	defer g.ring.Unlock()
	err := g.ToDevice(addr, c.data, g.uploads)
	if err == nil {
		c.done, err = g.mark(g.uploads)
	}
	if err == nil {
		err = g.Record(g.ring.latest, g.uploads)
	}
	if err != nil {
		defer g.freeChunk(c)
		return g.settle(err, g.uploads)
	}
	g.ring.chunks, g.ring.bytes = append(g.ring.chunks, c), g.ring.bytes+size
	return nil
}

// retire frees the chunks whose copies have ended, and waits for as many more as
// it takes to make room in the ring.
func (g *gpu) retire(room int) error {
	r := &g.ring
	r.Lock()
	defer r.Unlock()
	for len(r.chunks) > 0 {
		oldest := r.chunks[0]
		if len(r.chunks) >= ringChunks || r.bytes+room > ringBytes {
			if err := g.Await(oldest.done); err != nil {
				return err
			}
		} else if ended, err := g.Reached(oldest.done); !ended {
			return err
		}
		g.freeChunk(oldest)
		r.chunks, r.bytes = slices.Delete(r.chunks, 0, 1), r.bytes-len(oldest.data)
	}
	return nil
}

// Download loses the device if it fails twice: its caller may have been filling a
// destination for a commit that has already succeeded.
func (g *gpu) Download(data []byte, addr uintptr) error {
	defer runtime.KeepAlive(data)
	attempt := func() error { return g.do(func() error { return g.download(data, addr) }) }
	if attempt() == nil {
		return nil
	}
	err := asLost(attempt())
	if err != nil {
		g.lost.CompareAndSwap(nil, &err)
	}
	return err
}

func (g *gpu) download(data []byte, addr uintptr) (err error) {
	var flying []chunk
	defer func() {
		err = g.settle(err, g.downloads)
		for _, c := range flying {
			g.freeChunk(c)
		}
	}()
	if err := g.After(g.downloads, g.ring.latest); err != nil {
		return err
	}
	direct := g.buffers.has(data)
	for queued, arrived := 0, 0; arrived < len(data); {
		var c chunk
		if !direct && queued < len(data) && queued-arrived < ringBytes {
			c = g.newChunk(min(chunkBytes, len(data)-queued))
		}
		switch {
		case c.data != nil:
			flying = append(flying, c)
			if err := g.ToHost(c.data, addr+uintptr(queued), g.downloads); err != nil {
				return err
			}
			if flying[len(flying)-1].done, err = g.mark(g.downloads); err != nil {
				return err
			}
			queued += len(c.data)
		case len(flying) > 0:
			if err := g.Await(flying[0].done); err != nil {
				return err
			}
			arrived += copy(data[arrived:], flying[0].data)
			g.freeChunk(flying[0])
			flying = flying[1:]
		default:
			if err := g.ToHost(data[arrived:], addr+uintptr(arrived), g.downloads); err != nil {
				return err
			}
			return g.finish(g.downloads)
		}
	}
	return nil
}

func (g *gpu) Receive(addr uintptr, from driver.Device, src uintptr, size int) error {
	peer, ok := from.(*gpu)
	if !ok { // its memory is the host's
		return g.Upload(addr, hostmem.Slice[byte](src, size))
	}
	if lost := peer.lost.Load(); lost != nil {
		return *lost
	}
	return g.do(func() error {
		err := g.After(g.uploads, peer.ring.latest)
		if err == nil {
			err = g.Between(addr, g.context, src, peer.context, size, g.uploads)
		}
		if err == nil {
			err = g.finish(g.uploads)
		}
		return g.settle(err, g.uploads)
	})
}
