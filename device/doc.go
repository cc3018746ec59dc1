// Package device opens the places where tensors live and are computed.
//
//	dev, err := device.Open("") // $LULL_DEVICE, else the best one present
//	if err != nil {
//		return err
//	}
//	defer dev.Close()
//
// Each [Open] gives a device of its own, with its own memory limit, caches and
// counters. Package ops makes tensors on it, and package txn computes them. A
// device is safe for concurrent use.
//
// On the CPU, kernels become machine code inside the process, with no cgo and no
// compiler. "cpu:portable" runs the same kernels in plain Go wherever Go runs.
// GPUs join when a program imports backend/cuda.
package device
