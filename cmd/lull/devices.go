package main

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	_ "github.com/lullgraph/lull/backend/cuda" // to list GPUs
	"github.com/lullgraph/lull/device"
	"github.com/lullgraph/lull/graph"
	"github.com/lullgraph/lull/internal/driver"
)

func devices(w io.Writer) error {
	var rows, notes strings.Builder
	list := func(name string) error {
		dev, err := device.Open(name)
		if err != nil {
			return errors.Unwrap(err)
		}
		backend := (*graph.Graph)(dev).Runner().Backend()
		fmt.Fprintf(&rows, "%s\t%.1f GiB\t%s\n", name, float64(backend.Capacity())/(1<<30), backend.Describe())
		return dev.Close()
	}
	gpus, err := driver.Lookup("cuda").Count()
	if err != nil {
		fmt.Fprintf(&notes, "CUDA is unavailable: %v\n", err)
	}
	for n := range gpus {
		if err := list(fmt.Sprint("cuda:", n)); err != nil {
			fmt.Fprintf(&notes, "cuda:%d is unavailable: %v\n", n, err)
		}
	}
	for _, name := range []string{"cpu:avx512", "cpu:avx2", "cpu:neon", "cpu:portable"} {
		_ = list(name) // most are for other processors
	}
	if dev, err := device.Open(""); err != nil {
		fmt.Fprintf(&notes, "There is no default: %v\n", err)
	} else {
		fmt.Fprintf(&notes, "The default is %s.\n", dev.Name())
		dev.Close()
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if _, err := fmt.Fprintf(table, "%s\n%s", &rows, &notes); err != nil {
		return err
	}
	return table.Flush()
}
