// Package linalg solves and factors matrices, and takes Fourier transforms.
//
// Its operations are lazy like any other, but they run on the host, in float64,
// through gonum. On a GPU each costs a wait and a copy each way. They take floats,
// and return the same type. Matrices are the last two axes, and the axes before
// them are a batch.
//
// [Solve], [Cholesky], [Eigh], [RFFT] and [IRFFT] have gradients, and so do the
// singular values of [SVD]. A gradient through [QR] or through singular vectors is
// refused with ops.ErrNoHistory.
//
// A matrix that has no such factors fails the commit with [ErrMatrix].
package linalg
