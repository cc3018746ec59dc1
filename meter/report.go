package meter

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/lullgraph/lull/internal/report"
)

// Report describes some steps.
type Report struct {
	Steps          int // in the report
	Observed       int // so far
	ItemsPerSecond float64
	// The means for a step: of its whole time, of the time in which the device ran work of
	// any goroutine's, and of the time that Watch waited for data.
	StepTime, DeviceTime, DataWait time.Duration
	// Losses has the mean of each over the items.
	Losses map[string]float64
	// BytesPeak is the device's, since it was opened.
	BytesPeak int64
}

// String returns a line for people.
func (r Report) String() string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(r.Losses)) {
		fmt.Fprintf(&text, "%s %.4g  ", name, r.Losses[name])
	}
	fmt.Fprintf(&text, "%.0f items/s  %.3g ms a step, %.0f%% waiting for data  peak %s",
		r.ItemsPerSecond, r.StepTime.Seconds()*1e3, 100*float64(r.DataWait)/float64(max(r.StepTime, 1)), report.Bytes(r.BytesPeak))
	return text.String()
}

// MarshalJSON gives times in milliseconds, and a loss that is not finite as "NaN", "+Inf" or "-Inf".
func (r Report) MarshalJSON() ([]byte, error) {
	losses := map[string]json.RawMessage{}
	for name, loss := range r.Losses {
		if losses[name] = fmt.Append(nil, loss); math.IsNaN(loss) || math.IsInf(loss, 0) {
			losses[name] = fmt.Appendf(nil, `"%v"`, loss)
		}
	}
	ms := func(d time.Duration) float64 { return float64(d) / 1e6 }
	return json.Marshal(struct {
		Observed  int                        `json:"observed"`
		Steps     int                        `json:"steps"`
		Rate      float64                    `json:"items_per_second"`
		Step      float64                    `json:"step_ms"`
		Device    float64                    `json:"device_ms"`
		Wait      float64                    `json:"data_wait_ms"`
		Losses    map[string]json.RawMessage `json:"losses"`
		BytesPeak int64                      `json:"bytes_peak"`
	}{r.Observed, r.Steps, r.ItemsPerSecond, ms(r.StepTime), ms(r.DeviceTime), ms(r.DataWait), losses, r.BytesPeak})
}

// tally is what a Report has the means of.
type tally struct {
	sums               []float64 // as a Meter's
	took, busy, waited time.Duration
	observed           int
	peak               int64
}

func (t tally) report(names []string) Report {
	r := Report{Steps: int(t.sums[0]), Observed: t.observed, Losses: map[string]float64{}, BytesPeak: t.peak}
	if steps := time.Duration(r.Steps); steps > 0 {
		r.ItemsPerSecond, r.StepTime, r.DeviceTime, r.DataWait = t.sums[1]/max(t.took, 1).Seconds(), t.took/steps, t.busy/steps, t.waited/steps
	}
	for i, name := range names {
		r.Losses[name] = t.sums[2+i] / t.sums[1]
	}
	return r
}

// moment is a reading of the host's clock and the device's.
type moment struct {
	time time.Time
	busy time.Duration
}

// ledger turns sums into reports, and writes them.
type ledger struct {
	options  Options
	watchers *report.Watchers
	bar      *progressbar.ProgressBar
	since    moment
	total    tally
	err      error // the first of a writer's
}

func newLedger(o Options, w *report.Watchers) ledger {
	l := ledger{options: o, watchers: w, total: tally{sums: make([]float64, 2+len(o.Losses))}}
	if l.since = l.now(); o.Bar != nil {
		l.bar = progressbar.NewOptions(cmp.Or(o.Limit, -1), progressbar.OptionSetWriter(o.Bar), progressbar.OptionSetWidth(16),
			progressbar.OptionShowCount(), progressbar.OptionShowDescriptionAtLineEnd(), progressbar.OptionSetSpinnerChangeInterval(0))
	}
	return l
}

func (l *ledger) now() moment { return moment{time.Now(), l.watchers.Busy()} }

func (l *ledger) add(sums []float64, now moment, waited time.Duration, peak int64) Report {
	t := tally{sums, max(now.time.Sub(l.since.time), 0), max(now.busy-l.since.busy, 0), waited, l.total.observed + int(sums[0]), peak}
	for i, sum := range sums {
		l.total.sums[i] += sum
	}
	l.since, l.total = now, tally{l.total.sums, l.total.took + t.took, l.total.busy + t.busy, l.total.waited + waited, t.observed, peak}
	r := t.report(l.options.Losses)
	if l.options.JSON != nil {
		l.err = cmp.Or(l.err, json.NewEncoder(l.options.JSON).Encode(r))
	}
	if l.bar != nil {
		l.bar.Describe(r.String())
		l.err = cmp.Or(l.err, l.bar.Set(min(r.Observed, cmp.Or(l.options.Limit, math.MaxInt))))
	}
	return r
}

func (l *ledger) close() error {
	if l.bar == nil {
		return l.err
	}
	_, err := io.WriteString(l.options.Bar, "\n")
	return cmp.Or(l.err, err)
}
