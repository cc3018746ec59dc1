// Package cpu runs kernels on the host: as machine code that it generates for
// AVX-512, AVX2 or NEON, or block by block in plain Go.
//
// It is machinery, and package device always links it.
package cpu

import (
	"errors"
	"fmt"
	"runtime"

	"github.com/lullgraph/lull/backend/cpu/internal/jit"
	"github.com/lullgraph/lull/internal/driver"
	"github.com/lullgraph/lull/internal/hostmem"
)

func init() { driver.Register("cpu", open) }

const portableName = "portable"

var errNoVectors = errors.New("this processor has neither AVX2 with FMA nor NEON")

// host is an open CPU device.
type host struct {
	compiler
	name     string
	fallback error
	crew     *crew
}

func open(variant string, threads int) (driver.Device, error) {
	h := &host{name: portableName, crew: newCrew(threads)}
	if variant == portableName {
		return h, nil
	}
	h.fallback = errNoVectors
	for _, isa := range []jit.ISA{jit.AVX512, jit.AVX2, jit.NEON} {
		switch named := variant == isa.String(); {
		case named && !isa.Supported():
			return nil, fmt.Errorf("this %s/%s machine cannot run %s", runtime.GOOS, runtime.GOARCH, isa)
		case !named && (variant != "" || !isa.Supported()):
			continue
		}
		if err := isa.Probe(); err != nil {
			if h.fallback = fmt.Errorf("executable memory was refused: %w", err); variant != "" {
				return nil, h.fallback
			}
			return h, nil
		}
		h.name, h.fallback, h.compiler = isa.String(), nil, compiler{isa, true}
		return h, nil
	}
	if variant != "" {
		return nil, fmt.Errorf("unknown CPU variant %q; they are avx512, avx2, neon and portable", variant)
	}
	return h, nil
}

func (h *host) Name() string    { return "cpu:" + h.name }
func (h *host) Fallback() error { return h.fallback }
func (h *host) Capacity() int64 { return hostmem.Total() }
func (h *host) Close()          { h.crew.stop() }

func (h *host) Map(size int) (uintptr, func(), error) {
	region, err := hostmem.Map(size)
	return region.Addr, region.Unmap, err
}

func (h *host) Upload(addr uintptr, data []byte) error {
	copy(hostmem.Slice[byte](addr, len(data)), data)
	return nil
}

func (h *host) Host(addr uintptr, size int) []byte { return hostmem.Slice[byte](addr, size) }
