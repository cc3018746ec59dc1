// Package dist does data-parallel work across processes and machines, on MPI.
//
//	CC=mpicc go build -tags mpi ./train
//	mpirun -n 4 ./train    # or srun
//
// Without that tag a program builds with no cgo, and [Init] fails.
//
//	world, err := dist.Init()
//	defer world.Close()
//	…
//	grads, err := world.Average(ctx, nil, ops.Grad(loss, adam.Values()...)...)
//	adam.Update(step, grads)
//
// Every rank makes the same calls in the same order. A call commits what it sends, and the
// ranks then vote before any data moves. So if one of them has failed, or has another shape,
// type or call, each gets an error, none hangs, and the world stays usable. A rank that dies
// makes the launcher end the job. Tensors on a GPU pass through pinned memory, so MPI need
// not know of CUDA.
package dist
