package cpu

import (
	"slices"

	"github.com/lullgraph/lull/internal/hostmem"
	"github.com/lullgraph/lull/internal/kernel"
)

const (
	// Below radixKeys, comparing is faster than counting.
	radixKeys = 96
	// A heap is faster than a whole sort while at most one key in heapShare is wanted.
	heapShare = 32
	// pageKeys is how many keys the smallest page has.
	pageKeys = 512
)

func selects(s *kernel.Stage) bool {
	return s.Wanted <= pollPoints && s.Wanted*heapShare <= s.Extents[s.Parallel]
}

// sortBytes returns the scratch memory of a Sort.
func sortBytes(s *kernel.Stage) int {
	if selects(s) {
		return 0
	}
	return 8 * s.Extents[s.Parallel]
}

// newSort relies on its keys being computed for it, and so contiguous.
func newSort(stage *kernel.Stage, n nest) *serial {
	s := &serial{nest: n, inner: stage.Parallel}
	s.except(s.inner)
	from, to := stage.Values[0].At, stage.Stores[0].At
	s.line = func(w *worker, n int) error {
		src, dst := hostmem.Slice[uint64](w.addrs[from], n), hostmem.Slice[uint64](w.addrs[to], n)
		switch {
		case selects(stage):
			return least(dst[:stage.Wanted], src, w.args.Stopped)
		case n < radixKeys:
			copy(dst, src)
			slices.Sort(dst)
		default:
			return radixSort(dst, src, hostmem.Slice[uint64](w.passing, n), w.args.Stopped)
		}
		return nil
	}
	return s
}

// least fills dst with the least keys, in order. Meanwhile it is a heap with its
// greatest on top, which most keys do not pass.
func least(dst, keys []uint64, stopped func() error) error {
	sink := func(at int, key uint64) {
		for child := 2*at + 1; child < len(dst); at, child = child, 2*child+1 {
			if child+1 < len(dst) && dst[child+1] > dst[child] {
				child++
			}
			if dst[child] <= key {
				break
			}
			dst[at] = dst[child]
		}
		dst[at] = key
	}
	for at := len(dst) - 1; at >= 0; at-- {
		sink(at, keys[at])
	}
	top := dst[0]
	for piece := range slices.Chunk(keys[len(dst):], pollPoints) {
		if err := stopped(); err != nil {
			return err
		}
		for _, key := range piece {
			if key < top {
				sink(0, key)
				top = dst[0]
			}
		}
	}
	slices.Sort(dst)
	return nil
}

// radixSort orders keys by their high halves, a byte at a time from the lowest.
// It is stable, so the low halves stay in order.
func radixSort(dst, src, spare []uint64, stopped func() error) error {
	var counts [4][256]uint32
	for start := 0; start < len(src); start += pollPoints {
		if err := stopped(); err != nil {
			return err
		}
		end := min(start+pollPoints, len(src))
		for _, key := range src[start:end] {
			counts[0][byte(key>>32)]++
			counts[1][byte(key>>40)]++
			counts[2][byte(key>>48)]++
			counts[3][byte(key>>56)]++
		}
		// Otherwise a pass would fault all their pages in before it first looked at stopped.
		for i := start; i < end; i += pageKeys {
			dst[i], spare[i] = 0, 0
		}
	}
	digits := make([]int, 0, 4) // those in which keys differ
	for digit := range counts {
		if int(counts[digit][byte(src[0]>>(32+8*digit))]) < len(src) {
			digits = append(digits, digit)
		}
	}
	if len(digits) == 0 {
		copy(dst, src)
	}
	for i, digit := range digits {
		to := [2][]uint64{spare, dst}[(len(digits)-i)%2]
		next, shift := &counts[digit], uint(32+8*digit)&63
		var total uint32
		for value, count := range next {
			next[value], total = total, total+count
		}
		for piece := range slices.Chunk(src, 4*pollPoints) {
			if err := stopped(); err != nil {
				return err
			}
			for _, key := range piece {
				at := &next[byte(key>>shift)]
				to[*at] = key
				*at++
			}
		}
		src = to
	}
	return nil
}
