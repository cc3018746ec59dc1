// Package meter reports how a training loop is doing, and does not stall it.
//
//	m, err := meter.New(dev, meter.Options{Losses: []string{"loss"}, Warmup: 3, Bar: os.Stderr})
//	for batch, err := range meter.Watch(m, loader.Epoch(ctx, 0)) {
//		…
//		err = m.Commit(ctx, step.Txn(), len(batch.Rows), loss)
//	}
//	total, err := m.Close()
//
// Each step's own transaction adds its losses to sums on the device, so a step that fails is
// not counted. Once for each report, a transaction that nothing waits for reads those sums.
// The device times its work with its own clock: on a GPU, with events.
package meter
