//go:build !mpi

package mpi

import "errors"

// A program with no MPI must not pass for a job of one rank: under mpirun, each copy would train alone.
var errAbsent = errors.New("the program has no MPI; build it with CC=mpicc go build -tags mpi")

// Init fails.
func Init() (Place, error) { return Place{}, errAbsent }

// Finalize fails.
func Finalize() error { return errAbsent }

// Elect fails.
func Elect(v Vote, _ func() error) (Vote, error) { return v, errAbsent }

// Reduce fails.
func Reduce([]byte, Reduction) error { return errAbsent }

// Broadcast fails.
func Broadcast([]byte, int) error { return errAbsent }

// Gather fails.
func Gather([]byte, int) error { return errAbsent }
