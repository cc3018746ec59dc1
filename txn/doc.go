// Package txn computes tensors. A transaction marks what to read, keep, release
// and set, and its commit runs what those marks need, fused and once.
//
//	var loss float32
//	err := txn.New().Read(l, &loss).Set(w, next).Commit(ctx)
//
// The order of marks does not matter: reads see the values before any Set, and
// keeps apply before releases. A commit that fails or is cancelled changes nothing.
//
// # Holds
//
// A tensor that was not marked stays valid, and is computed again if it is asked
// for later. A tensor made from host data starts with one hold, [Txn.Keep] adds
// one, and a Var holds its own value. When the last hold goes, the tensor and
// every unkept tensor made from it give ops.ErrReleased, and never stale data.
// Releasing is optional: the collector frees what a program drops.
package txn
