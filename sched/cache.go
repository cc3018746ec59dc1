package sched

import (
	"hash/maphash"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// A plan's size follows that of its key, which has a few bytes for each
// instruction, so the cache holds about a million instructions.
const (
	maxPlans    = 1024
	maxKeyBytes = 8 << 20
)

// planCache keeps the plans that were used last.
type planCache struct {
	seed maphash.Seed

	mu    sync.Mutex
	plans *simplelru.LRU[uint64, cachedPlan]
	bytes int
}

type cachedPlan struct {
	key  string
	plan *plan
}

func newPlanCache() *planCache {
	c := &planCache{seed: maphash.MakeSeed()}
	// The only error is for a size that is not positive.
	c.plans, _ = simplelru.NewLRU(maxPlans, func(_ uint64, old cachedPlan) { c.bytes -= len(old.key) })
	return c
}

// get returns the plan whose key is equal in full, or nil.
func (c *planCache) get(key []byte) *plan {
	hash := maphash.Bytes(c.seed, key)
	c.mu.Lock()
	found, _ := c.plans.Get(hash)
	c.mu.Unlock()
	if found.key != string(key) {
		return nil
	}
	return found.plan
}

func (c *planCache) put(key []byte, p *plan) {
	if len(key) > maxKeyBytes/4 {
		return
	}
	hash := maphash.Bytes(c.seed, key)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.plans.Remove(hash)
	c.plans.Add(hash, cachedPlan{string(key), p})
	for c.bytes += len(key); c.bytes > maxKeyBytes; {
		c.plans.RemoveOldest()
	}
}

func (c *planCache) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.plans.Purge()
}
