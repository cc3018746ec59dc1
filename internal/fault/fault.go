// Package fault defines the kinds of error that users test with errors.Is, and
// the error that names a cause and the user's line.
package fault

import (
	"errors"
	"fmt"
	"path"
	"runtime"
	"slices"
	"strings"
)

// The kinds. The public packages export and document them.
var (
	ErrShape       = errors.New("bad shape")
	ErrDType       = errors.New("bad type")
	ErrDevice      = errors.New("bad device")
	ErrIndex       = errors.New("index out of range")
	ErrReleased    = errors.New("tensor was released")
	ErrNoHistory   = errors.New("no history to differentiate")
	ErrOutOfMemory = errors.New("out of memory")
	ErrClosed      = errors.New("device is closed")
	ErrLost        = errors.New("device was lost")
	ErrNaN         = errors.New("not a number")
	ErrFormat      = errors.New("bad file")
	ErrUnsupported = errors.New("not supported")
)

// New returns an error of the given kind for an operation that the user is
// calling now.
func New(kind error, op, format string, args ...any) error {
	return Here().Errorf(kind, op, format, args...)
}

// Damaged returns an ErrFormat.
func Damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrFormat, fmt.Sprintf(format, args...))
}

// Unsupported returns an ErrUnsupported.
func Unsupported(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrUnsupported, fmt.Sprintf(format, args...))
}

// Site is a place in the user's program, captured now and named only if
// something fails.
type Site []uintptr

// Here captures enough of the stack to reach the caller of the engine.
func Here() Site {
	pcs := make([]uintptr, 24)
	return pcs[:runtime.Callers(2, pcs)]
}

// Caller captures the caller of the function that calls it, which costs a
// fraction of Here.
func Caller() Site {
	pcs := make([]uintptr, 1)
	return pcs[:runtime.Callers(3, pcs)]
}

// Errorf returns an error of the given kind for an operation called at s.
func (s Site) Errorf(kind error, op, format string, args ...any) error {
	return s.Wrap(op, fmt.Errorf("%w: %s", kind, fmt.Sprintf(format, args...)))
}

// Wrap returns err as the failure of an operation called at s, unless it is
// nil or already names an operation.
func (s Site) Wrap(op string, err error) error {
	if err == nil || errors.As(err, new(placed)) {
		return err
	}
	return placed{fmt.Errorf("lull: %s at %v: %w", op, s, err)}
}

// placed marks an error that names its operation and line.
type placed struct{ error }

func (p placed) Unwrap() error { return p.error }

// String returns "file.go:line" for the first frame outside the engine.
func (s Site) String() string {
	_, line := s.Call()
	return line
}

// Call returns the function of the engine that the user called, and the line.
func (s Site) Call() (function, line string) {
	frames := runtime.CallersFrames(s)
	for {
		f, more := frames.Next()
		if !more || !inEngine(f) {
			return function, fmt.Sprintf("%s:%d", path.Base(f.File), f.Line)
		}
		function = strings.NewReplacer("ops.Tensor.", "", "(*", "", ")", "", "[...]", "").Replace(path.Base(f.Function))
	}
}

// inEngine reports whether a function is in one of lull's libraries, as opposed to
// a program or a test.
func inEngine(frame runtime.Frame) bool {
	rest, ok := strings.CutPrefix(frame.Function, "github.com/lullgraph/lull/")
	programs := []string{"examples/", "internal/models/", "internal/lulltest"}
	return ok && !strings.HasSuffix(frame.File, "_test.go") && !slices.ContainsFunc(programs, func(p string) bool { return strings.HasPrefix(rest, p) })
}
