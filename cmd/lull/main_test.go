package main

import (
	"slices"
	"strings"
	"testing"

	lt "github.com/lullgraph/lull/internal/lulltest"
)

func TestDevicesListsWhatOpensAndExplainsCUDA(t *testing.T) {
	var out strings.Builder
	lt.Must(t, run(&out, []string{"devices"}))
	want := []string{"The default is ", "CUDA is unavailable: "}
	if slices.Contains(lt.Devices(), "cuda:0") {
		want = []string{"The default is cuda:0.", "NVRTC 1"}
	}
	for _, text := range append(want, lt.Devices()...) {
		if !strings.Contains(out.String(), text) {
			t.Errorf("%q is not in:\n%s", text, &out)
		}
	}
}

func TestOtherArgumentsGetTheUsage(t *testing.T) {
	for _, args := range [][]string{nil, {"device"}, {"devices", "all"}} {
		lt.WantError(t, run(new(strings.Builder), args), nil, "lull devices")
	}
}
