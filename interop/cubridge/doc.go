// Package cubridge lets code written with gorgonia.org/cu work on the tensors of
// a CUDA device, in the device's own context and stream.
//
// It is built only with the tag cu, because that package needs cgo and the headers
// of CUDA 12, and ends the process where there is no GPU:
//
//	CGO_CFLAGS=-I$CUDA_HOME/include CGO_LDFLAGS=-L$CUDA_HOME/lib64 go build -tags cu
//
// Do not use a cu.Ctx, which is a context of its own. cu's Launch reads 8 bytes for
// every argument, so give it only values of that size. examples/cukernel has both
// directions.
package cubridge
