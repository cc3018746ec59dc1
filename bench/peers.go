package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// peer is a program that prints a line for each workload: its name, its median
// milliseconds and those of its first call. `make peers` installs them.
type peer struct {
	name        string
	program     string // under the peers' folder
	python, gpu bool
}

var peers = []peer{
	{name: "numpy", program: "numpy/bin/python", python: true},
	{name: "torch", program: "torch/bin/python", python: true, gpu: true},
	{name: "torch-builtin", program: "torch/bin/python", python: true, gpu: true},
	{name: "torch-compile", program: "torch/bin/python", python: true, gpu: true},
	{name: "jax", program: "torch/bin/python", python: true, gpu: true},
	{name: "gomlx", program: "gomlx"},
}

// bestSettings keep malloc from returning memory, so that no peer pays for page
// faults in each call.
var bestSettings = []string{"MALLOC_MMAP_MAX_=0", "MALLOC_TRIM_THRESHOLD_=17179869184", "MALLOC_ARENA_MAX=1"}

// timeWorkloads returns the milliseconds of each workload that the peer has, and
// nil if it is not installed or does not run on the device.
func (p peer) timeWorkloads(chosen []*workload) (map[string]float64, error) {
	if !p.python && *large {
		return nil, nil
	}
	var args []string
	for _, w := range chosen {
		arg := w.name
		if p.python { // name=2x3,4
			arg += "=" + strings.NewReplacer("[[", "", "]]", "", "] [", ",", " ", "x").Replace(fmt.Sprint(w.shapes(w.timedSize())))
		}
		args = append(args, arg)
	}
	return p.time(args...)
}

func (p peer) time(names ...string) (map[string]float64, error) {
	program := filepath.Join(*peerFolder, p.program)
	if onGPU() && !p.gpu {
		return nil, nil
	} else if p.python && *python != "" {
		program = *python
	} else if _, err := os.Stat(program); errors.Is(err, fs.ErrNotExist) || onGPU() { // `make peers` is for the CPU
		return nil, nil
	}
	if p.python {
		kind, _, _ := strings.Cut(*deviceName, ":")
		names = append([]string{filepath.Join("bench", "peers", "peers.py"), p.name, "--device", kind}, names...)
	}
	cmd := exec.Command(program, names...)
	// OpenBLAS chooses its kernels best when it is left to.
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "OPENBLAS_") }), bestSettings...)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("peer %s: %w", p.name, err)
	}
	times := map[string]float64{}
	for line := range strings.Lines(string(out)) {
		var name string
		var ms float64
		if _, err := fmt.Sscan(line, &name, &ms); err != nil {
			return nil, fmt.Errorf("peer %s printed %q: %w", p.name, line, err)
		}
		times[name] = ms
	}
	return times, nil
}
