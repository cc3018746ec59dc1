package main

import (
	"runtime"
	"sync"

	"github.com/lullgraph/lull/internal/hostmem"
)

// onAllCores runs f once on each core, and waits.
func onAllCores(f func(core, cores int)) {
	var wg sync.WaitGroup
	cores := runtime.GOMAXPROCS(0)
	for core := range cores {
		wg.Go(func() { f(core, cores) })
	}
	wg.Wait()
}

// copyTime returns the milliseconds in which Go's copy, on all cores, reads half
// that many bytes and writes the other half.
func copyTime(bytes int) (float64, error) {
	region, err := hostmem.Map(bytes)
	if err != nil {
		return 0, err
	}
	defer region.Unmap()
	memory, half := hostmem.Slice[byte](region.Addr, bytes), bytes/2
	clear(memory) // untouched pages would all be one
	return median(func() error {
		onAllCores(func(core, cores int) {
			from, to := half*core/cores, half*(core+1)/cores
			copy(memory[half+from:half+to], memory[from:to])
		})
		return nil
	})
}

// peakFlops returns the float32 operations a millisecond of independent
// multiply-adds on all cores, or 0 if there is no loop for this processor.
func peakFlops() (float64, error) {
	const rounds = 2 << 20
	spin, flops := peakLoop()
	if spin == nil {
		return 0, nil
	}
	ms, err := median(func() error {
		onAllCores(func(_, _ int) { spin(rounds) })
		return nil
	})
	return float64(rounds*flops) * float64(runtime.GOMAXPROCS(0)) / ms, err
}
