// Package mpi is the few calls of MPI that package dist needs, on the world of all ranks.
// They must all be made from one thread.
package mpi

// Reduction is a type of element, and how two are combined.
type Reduction int

// The reductions. mpi.go has a table in this order.
const (
	SumFloat32 Reduction = iota
	MaxFloat32
	SumFloat64
	MaxFloat64
	SumInt64
	MaxInt64
)

// Place is where a process stands.
type Place struct{ Rank, Size, LocalRank int }

// Vote is what the ranks take the maximum of before they exchange data.
type Vote [3]int64
