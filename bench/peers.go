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
	name    string
	program string // under the peers' folder
	python  bool
}

var peers = []peer{
	{"numpy", "numpy/bin/python", true},
	{"torch", "torch/bin/python", true},
	{"torch-builtin", "torch/bin/python", true},
	{"torch-compile", "torch/bin/python", true},
	{"jax", "torch/bin/python", true},
	{"gomlx", "gomlx", false},
}

// bestSettings keep malloc from returning memory, so that no peer pays for page
// faults in each call.
var bestSettings = []string{"MALLOC_MMAP_MAX_=0", "MALLOC_TRIM_THRESHOLD_=17179869184", "MALLOC_ARENA_MAX=1"}

// time returns the milliseconds of each workload that the peer has, and nil if it
// is not installed.
func (p peer) time(folder string, names []string) (map[string]float64, error) {
	program := filepath.Join(folder, p.program)
	if _, err := os.Stat(program); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if p.python {
		names = append([]string{filepath.Join("bench", "peers", "peers.py"), p.name}, names...)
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
