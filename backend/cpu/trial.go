package cpu

import (
	"math/bits"
	"sync"
	"time"
)

// manner is how a launch moves its large tensors. All give the same bits.
type manner uint8

const (
	cached   manner = iota
	streamed        // stores go past the caches
	unaided         // and loads are left to the processor's own prefetcher
	manners
)

// trial finds the fastest manner of a launch. How much cache a program really has
// depends on its neighbours, and the worth of a prefetch on the processor.
type trial struct {
	mu    sync.Mutex
	runs  int
	least [manners]time.Duration
	best  manner
}

// A trial is trialRuns runs in each manner, in a row so that the caches settle. The
// first begins with the second run, and there is another after each 16-fold.
const trialRuns = 3

// next says how to run now, and whether to report the time.
func (t *trial) next() (m manner, timed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.runs++
	since := t.runs - max(1<<((bits.Len(uint(t.runs))-1)&^3), 2)
	if t.runs == 1 || since >= int(manners)*trialRuns {
		return t.best, false
	}
	if since == 0 {
		t.least = [...]time.Duration{time.Hour, time.Hour, time.Hour}
	}
	return manner(since / trialRuns), true
}

func (t *trial) report(m manner, took time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.least[m] = min(t.least[m], took)
	if t.best = streamed; t.least[unaided] < t.least[streamed] {
		t.best = unaided
	}
	// A tie goes to the caches, which the next kernel may read from.
	if t.least[t.best] >= t.least[cached]-t.least[cached]/16 {
		t.best = cached
	}
}
