package pool

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/lullgraph/lull/internal/fault"
)

// addresses is a Source that has no memory behind it.
type addresses struct {
	next           uintptr
	mapped, refuse int
}

func (a *addresses) Map(size int) (uintptr, func(), error) {
	if a.refuse > 0 && a.mapped+size > a.refuse {
		return 0, nil, errors.New("no more")
	}
	a.next += uintptr(size)
	a.mapped += size
	return a.next - uintptr(size), func() { a.mapped -= size }, nil
}

func alloc(t *testing.T, p *Pool, size int) *Block {
	t.Helper()
	b, err := p.Alloc(size)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func TestBlocksNeverOverlapAndCoalesceAgain(t *testing.T) {
	source, random := &addresses{}, rand.New(rand.NewPCG(1, 1))
	p := New(source, 1<<30, false)
	var live []*Block
	for range 5000 {
		if i := random.IntN(100); i < len(live) {
			p.Free(live[i])
			live = slices.Delete(live, i, i+1)
			continue
		}
		b := alloc(t, p, 1+random.IntN(1<<random.IntN(23)))
		if b.Addr%Align != 0 || slices.ContainsFunc(live, func(c *Block) bool {
			return b.Addr < c.Addr+uintptr(c.asked) && c.Addr < b.Addr+uintptr(b.asked)
		}) {
			t.Fatalf("the block at %#x is not aligned, or overlaps another", b.Addr)
		}
		live = append(live, b)
	}
	for _, b := range live {
		p.Free(b)
	}
	if s := p.Stats(); s.Live != 0 || s.Reserved != int64(source.mapped) || p.free.Len() != len(p.segments) {
		t.Fatalf("%+v, with %d free blocks in %d segments", s, p.free.Len(), len(p.segments))
	}
	if p.Close(); source.mapped != 0 {
		t.Fatalf("%d bytes stay mapped", source.mapped)
	}
}

func TestTheSmallestGapIsUsed(t *testing.T) {
	p := New(&addresses{}, 1<<30, false)
	var blocks []*Block
	for _, size := range []int{4096, 64, 1024, 64} {
		blocks = append(blocks, alloc(t, p, size))
	}
	p.Free(blocks[0])
	p.Free(blocks[2])
	if want, b := blocks[1].Addr+Align, alloc(t, p, 1000); b.Addr != want {
		t.Fatalf("the block is at %d, want %d", b.Addr, want)
	}
}

func TestARefusalFirstGivesBackWhatIsCached(t *testing.T) {
	p := New(&addresses{refuse: 10 << 20}, 1<<30, false)
	p.Free(alloc(t, p, 6<<20))
	alloc(t, p, 8<<20)
	if _, err := p.Alloc(8 << 20); !errors.Is(err, fault.ErrOutOfMemory) {
		t.Fatalf("got %v", err)
	}
}
