// Package api calls the CUDA driver, NVRTC and cuBLAS, which it loads at run time
// with no cgo. It uses only what CUDA 12 and 13 both have.
package api

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"unsafe"

	"github.com/lullgraph/lull/internal/hostmem"
)

// library is a loaded shared object.
type library struct {
	handle uintptr
	path   string
	err    error // of the first symbol that it lacks
}

// folders returns where libraries are looked for, in order. "" stands for the
// dynamic linker's own search.
func folders() (list []string) {
	under := func(root string) {
		if root != "" {
			list = append(list, filepath.Join(root, "lib64"), filepath.Join(root, "lib"))
		}
	}
	under(strings.TrimSpace(os.Getenv("CUDA_HOME")))
	list = append(list, "")
	for _, root := range []string{os.Getenv("CUDA_PATH"), os.Getenv("CONDA_PREFIX"), "/usr/local/cuda", "/opt/cuda", "/usr/local/nvidia", "/usr/lib/wsl"} {
		under(root)
	}
	return list
}

// find loads the first library that has one of the names.
func find(names ...string) (*library, error) {
	var broken error
	for _, folder := range folders() {
		for _, name := range names {
			path := filepath.Join(folder, name)
			if _, err := os.Stat(path); folder != "" && err != nil {
				continue
			}
			handle, err := dlopen(path)
			switch {
			case err == nil:
				return &library{handle: handle, path: path}, nil
			case errors.Is(err, errors.ErrUnsupported):
				return nil, err
			case folder != "":
				broken = errors.Join(broken, err)
			}
		}
	}
	if broken != nil {
		return nil, broken
	}
	return nil, fmt.Errorf("%s is not under $CUDA_HOME, on the library path or in the usual places", strings.Join(names, " or "))
}

// versions returns a library's names that suit a driver, newest first.
func versions(stem string, driver Version) (names []string) {
	for major := min(driver.Major, 13); major >= 12; major-- {
		names = append(names, fmt.Sprintf("%s.so.%d", stem, major))
	}
	return names
}

// function is a symbol of a library.
type function struct {
	name string
	addr uintptr
}

func (l *library) function(name string) function {
	addr, err := dlsym(l.handle, name)
	if err != nil && l.err == nil {
		l.err = fmt.Errorf("%s has no %s: %w", l.path, name, err)
	}
	return function{name, addr}
}

// Version is that of a library, or the compute capability of a GPU.
type Version struct{ Major, Minor int }

func (v Version) String() string { return fmt.Sprintf("%d.%d", v.Major, v.Minor) }

func cString(s string) *byte { return unsafe.SliceData(append([]byte(s), 0)) }

func goString(addr uintptr) string {
	n := 0
	for addr != 0 && *hostmem.At[byte](addr + uintptr(n)) != 0 {
		n++
	}
	return string(hostmem.Slice[byte](addr, n))
}
