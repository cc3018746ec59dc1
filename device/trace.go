package device

import (
	"io"

	"github.com/lullgraph/lull/internal/report"
)

// Trace is a record of a device's kernels, copies, compiles and waits. It keeps the
// first 524,288 events, and is safe for concurrent use.
type Trace struct {
	watchers *report.Watchers
	trace    *report.Trace
}

// Trace records the device's work from now until Stop. A GPU times each kernel with
// an event, and so launches them one by one and not as a graph.
func (d *Device) Trace() *Trace {
	w := new(report.Watchers)
	if d.runner() != nil {
		w = d.runner().Watchers()
	}
	return &Trace{w, w.Start(d.Name())}
}

func (t *Trace) record() *report.Trace {
	if t == nil || t.trace == nil {
		return new(report.Trace)
	}
	return t.trace
}

// Stop ends the recording. Calling it again does nothing.
func (t *Trace) Stop() {
	if t != nil && t.trace != nil {
		t.watchers.Stop(t.trace)
	}
}

// WriteJSON writes the events in the Trace Event Format, which Perfetto opens.
func (t *Trace) WriteJSON(w io.Writer) error { return t.record().WriteJSON(w) }

// Top returns a table of the n kernels that took the most time in all.
func (t *Trace) Top(n int) string { return t.record().Top(n) }
