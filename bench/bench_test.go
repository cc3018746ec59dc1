package main

import (
	"testing"

	lt "github.com/lullgraph/lull/internal/lulltest"
	"github.com/lullgraph/lull/ops"
)

// BenchmarkWorkload is for profiling. Figures come from the command.
func BenchmarkWorkload(b *testing.B) {
	for i, w := range workloads {
		b.Run(w.name, func(b *testing.B) {
			t, err := newTrial(lt.Unguarded(b, ""), &workloads[i], ops.Float32, w.size)
			lt.Must(b, err)
			lt.Must(b, t.run())
			for b.Loop() {
				lt.Must(b, t.run())
			}
		})
	}
}
