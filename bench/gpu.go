package main

import (
	"context"
	"fmt"

	"github.com/lullgraph/lull/device"
	"github.com/lullgraph/lull/ops"
	"github.com/lullgraph/lull/txn"
)

// smallReads is how many scalars are read together and apart.
const smallReads = 32

// printGPU prints the memory-bound workloads beside PyTorch's copy, and what
// transfers and small commits cost.
func printGPU(dev *device.Device, chosen []*workload, own []timing) error {
	n := 1 << 20
	if *large {
		n = 1 << 27
	}
	var args []string
	for _, name := range []string{"copy", "upload", "download"} {
		args = append(args, fmt.Sprintf("%s=%d", name, n))
	}
	torch, err := peers[1].time(args...)
	if err != nil {
		return err
	}
	rate := func(bytes, ms float64) float64 {
		if ms == 0 {
			return 0
		}
		return bytes / ms / 1e6
	}
	share := func(of, peer float64) string { return number(rate(of*1e6, peer)) }

	var t table
	copying := rate(8*float64(n), torch["copy"])
	t.add("", "ms", "GB/s", "share of a copy's", "first call, extra", "kernels", "peak MB")
	for i, w := range chosen {
		moved := rate(w.passes*float64(own[i].traffic), own[i].steady)
		t.add(w.name, number(own[i].steady), number(moved), share(moved, copying), number(own[i].compiling), fmt.Sprint(own[i].kernels), number(own[i].peak))
	}
	if err := t.print("lull, beside PyTorch's copy at " + number(copying) + " GB/s; the target share is 0.85"); err != nil {
		return err
	}

	ms, err := timeTransfers(dev, n)
	if err != nil {
		return err
	}
	t = table{}
	t.add("", "lull", "PyTorch", "ratio", "target")
	for _, name := range []string{"upload", "download"} {
		lull, peer := rate(4*float64(n), ms[name]), rate(4*float64(n), torch[name])
		t.add("pinned "+name+", GB/s", number(lull), number(peer), share(lull, peer), "0.9")
	}
	t.add(fmt.Sprint(smallReads, " reads in one commit, µs"), number(1e3*ms["together"]), "-", "-", "-")
	t.add("the same in one each, µs", number(1e3*ms["apart"]), "-", number(ms["apart"]/ms["together"]), "8")
	t.add("a small commit, µs", number(1e3*ms["small"]), "-", "-", "20")
	return t.print("transfers")
}

func timeTransfers(dev *device.Device, n int) (map[string]float64, error) {
	ctx := context.Background()
	buffer, err := ops.HostBuffer[float32](dev, n)
	if err != nil {
		return nil, err
	}
	stored, scalars, got := ops.FromSlice(dev, buffer), make([]ops.Tensor, smallReads), make([]float32, smallReads)
	for i := range scalars {
		scalars[i] = ops.FromSlice(dev, []float32{float32(i)})
	}
	read := func(each int) func() error {
		return func() error {
			for first := 0; first < smallReads; first += each {
				tx := txn.New()
				for i := first; i < first+each; i++ {
					tx.Read(scalars[i], &got[i])
				}
				if err := tx.Commit(ctx); err != nil {
					return err
				}
			}
			return nil
		}
	}
	ms := map[string]float64{}
	for name, f := range map[string]func() error{
		"upload":   func() error { return txn.New().Release(ops.FromSlice(dev, buffer)).Commit(ctx) },
		"download": func() error { return txn.New().Read(stored, &buffer).Commit(ctx) },
		"together": read(smallReads),
		"apart":    read(1),
		"small":    func() error { return txn.New().Read(scalars[1].MulScalar(2).Add(scalars[2]), &got[0]).Commit(ctx) },
	} {
		if ms[name], err = median(f); err != nil {
			return nil, err
		}
	}
	return ms, nil
}
