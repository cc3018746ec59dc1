//go:build cu

// Command cukernel launches a kernel of its own, with gorgonia.org/cu, between
// two commits. Package cubridge says how to build it.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"unsafe"

	"gorgonia.org/cu"
	"gorgonia.org/cu/nvrtc"

	"github.com/lullgraph/lull/device"
	"github.com/lullgraph/lull/interop/cubridge"
	"github.com/lullgraph/lull/ops"
	"github.com/lullgraph/lull/txn"
)

// A loop whose length depends on the data is what tensors cannot express.
const source = `
extern "C" __global__ void collatz(const long long *start, int *steps, long long n) {
	const long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
	if (i >= n) return;
	int count = 0;
	for (long long x = start[i]; x != 1; x = x % 2 ? 3 * x + 1 : x / 2) count++;
	steps[i] = count;
}`

const numbers, threads = 10000, 128

func main() {
	log.SetFlags(0)
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, w io.Writer) error {
	dev, err := device.Open("cuda")
	if err != nil {
		return err
	}
	defer dev.Close()

	start := ops.Arange(dev, ops.Int64, numbers).AddScalar(1)
	if err := txn.New().Keep(start).Commit(ctx); err != nil {
		return err
	}
	steps, err := collatz(start)
	if err != nil {
		return err
	}
	var longest, most int64
	if err := txn.New().Read(start.Take(0, steps.ArgMax(0)), &longest).Read(steps.Max(), &most).Commit(ctx); err != nil {
		return err
	}
	_, err = fmt.Fprintf(w, "up to %d, %d takes the most steps to reach 1: %d\n", numbers, longest, most)
	return err
}

func collatz(start ops.Tensor) (steps ops.Tensor, err error) {
	ptx, err := compile()
	if err != nil {
		return steps, err
	}
	n := int64(start.Dim(0))
	err = cubridge.Lend(start, func(in cu.DevicePtr, stream cu.Stream) (err error) {
		module, err := cu.LoadData(ptx)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, module.Unload()) }()
		kernel, err := module.Function("collatz")
		if err != nil {
			return err
		}
		out, err := cu.MemAlloc(4 * n)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, cu.MemFree(out)) }()
		args := []unsafe.Pointer{unsafe.Pointer(&in), unsafe.Pointer(&out), unsafe.Pointer(&n)}
		if err := kernel.Launch((int(n)+threads-1)/threads, 1, 1, threads, 1, 1, 0, stream, args); err != nil {
			return err
		}
		steps = cubridge.FromPtr(start.Device(), out, ops.Int32, int(n))
		return steps.Err()
	})
	return steps, err
}

func compile() (ptx string, err error) {
	program, err := nvrtc.CreateProgram(source, "collatz.cu")
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, program.Destroy()) }()
	if err := program.Compile(); err != nil {
		return "", err
	}
	return program.GetPTX()
}
