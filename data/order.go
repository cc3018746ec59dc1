package data

import (
	"math/rand/v2"

	"github.com/lullgraph/lull/internal/prim"
)

// The order of an epoch is a function of the options and the number of rows, and takes no
// memory. The chunks are permuted, each rank takes an equal stretch of the rows in that
// order, and a window is some batches' worth of the stretch. A program that resumes
// depends on all of this staying as it is.

// rowRange is rows that are adjacent in the sources.
type rowRange struct{ start, stop int }

// permutation is the swap-or-not shuffle of [0, n), by Hoang, Morris and Rogaway (2012).
// With no keys it is the identity.
type permutation struct {
	n    uint64
	keys []uint64
}

// rounds leaves two neighbours together with a chance of about 2⁻⁴⁸.
const rounds = 48

func (p permutation) round(x, key uint64) uint64 {
	partner := (key%p.n + p.n - x) % p.n
	if rand.NewPCG(key, max(x, partner)*0x9e3779b97f4a7c15).Uint64()&1 == 1 {
		return partner
	}
	return x
}

func (p permutation) at(i int) int {
	x := uint64(i)
	for _, key := range p.keys {
		x = p.round(x, key)
	}
	return int(x)
}

// find is the inverse of at.
func (p permutation) find(value int) int {
	x := uint64(value)
	for i := range p.keys {
		x = p.round(x, p.keys[len(p.keys)-1-i])
	}
	return int(x)
}

// order is an epoch as one rank sees it.
type order struct {
	*Loader
	chunks permutation
	last   int    // the place of the last chunk, which may be short
	salt   uint64 // of the shuffles within windows
}

func (l *Loader) order(epoch int) order {
	count, random := prim.CeilDiv(l.rows, l.options.ChunkSize), rand.NewPCG(l.options.Seed, uint64(epoch))
	o := order{Loader: l, chunks: permutation{n: uint64(count)}, salt: random.Uint64()}
	for i := 0; i < rounds && !l.options.InOrder; i++ {
		o.chunks.keys = append(o.chunks.keys, random.Uint64())
	}
	o.last = o.chunks.find(count - 1)
	return o
}

// share returns where a rank's stretch of the epoch begins.
func (l *Loader) share(rank int) int {
	world := l.options.WorldSize
	return rank*(l.rows/world) + min(rank, l.rows%world)
}

// boundary returns the place in the epoch at which one of this rank's batches begins. A
// rank that is a row short splits a batch sooner than have fewer than the others.
func (l *Loader) boundary(batch int) int {
	first, end := l.share(l.options.Rank), l.share(l.options.Rank+1)
	return first + max(min(batch*l.options.BatchSize, end-first-(l.batches-batch)), 0)
}

// ranges returns the rows at some places of the epoch.
func (o order) ranges(from, to int) (list []rowRange) {
	size := o.options.ChunkSize
	missing := int(o.chunks.n)*size - o.rows
	for from < to {
		place := from
		if from >= (o.last+1)*size-missing {
			place += missing
		}
		start := o.chunks.at(place/size)*size + place%size
		n := min(size-place%size, o.rows-start, to-from)
		list, from = append(list, rowRange{start, start + n}), from+n
	}
	return list
}

// shuffled returns the order in which the n rows of the window at a place are taken.
func (o order) shuffled(place, n int) []int64 {
	picks, random := make([]int64, n), rand.NewPCG(o.salt, uint64(place))
	for i := range picks {
		j := i
		if !o.options.InOrder {
			j = int(random.Uint64() % uint64(i+1))
		}
		picks[i], picks[j] = picks[j], int64(i)
	}
	return picks
}
