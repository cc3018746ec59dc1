package checkpoint

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/natefinch/atomic"

	"github.com/lullgraph/lull/graph"
	"github.com/lullgraph/lull/internal/flat"
	"github.com/lullgraph/lull/internal/handle"
	"github.com/lullgraph/lull/internal/hostmem"
	"github.com/lullgraph/lull/internal/prim"
	"github.com/lullgraph/lull/ops"
)

// writer is a format's side of a save.
type writer struct {
	next func(Info) (io.Writer, error) // returns where a tensor's bytes go
	end  func() error                  // may be nil
}

// formats may reorder the tensors.
var formats = map[string]func(w io.Writer, infos []Info) (*writer, error){".safetensors": safetensorsWriter, ".npy": npyWriter, ".npz": npzWriter}

// Save computes tensors, in one commit, and writes them in the format of the path's
// extension: .safetensors, .npz, or for one tensor .npy. The file appears whole or not
// at all: a crash, a full disk or the end of ctx leaves an older one as it was.
func Save(ctx context.Context, path string, tensors map[string]ops.Tensor) error {
	if err := save(ctx, path, tensors); err != nil {
		return fmt.Errorf("lull: saving %s: %w", path, err)
	}
	return nil
}

func save(ctx context.Context, path string, tensors map[string]ops.Tensor) error {
	format := formats[strings.ToLower(filepath.Ext(path))]
	switch {
	case format == nil:
		return unsupported("the extension; use .safetensors, .npz or .npy")
	case ctx == nil:
		return errors.New("the context is nil")
	}
	var infos []Info
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		t := tensors[name]
		if err := t.Err(); err != nil {
			return fmt.Errorf("tensor %q: %w", name, err)
		}
		infos = append(infos, Info{Name: name, DType: t.DType(), Shape: t.Shape()})
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	_, absent := os.Stat(path)

	in, out := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := write(ctx, out, format, infos, tensors)
		out.CloseWithError(err)
		written <- err
	}()
	err := atomic.WriteFile(path, in)
	in.Close() //nolint:errcheck // it cannot fail
	if own := <-written; own != nil && !errors.Is(own, io.ErrClosedPipe) {
		return own
	} else if err == nil && errors.Is(absent, fs.ErrNotExist) {
		return os.Chmod(path, 0o644) // in place of a temporary file's mode
	}
	return err
}

func write(ctx context.Context, to io.Writer, format func(io.Writer, []Info) (*writer, error), infos []Info, tensors map[string]ops.Tensor) error {
	buffered := bufio.NewWriter(to)
	w, err := format(buffered, infos)
	if err != nil {
		return err
	}
	var marks graph.Marks
	for _, info := range infos {
		marks.Read(handle.Tensor(tensors[info.Name]).Node(), nil)
	}
	c, err := graph.Begin(ctx, &marks, false)
	if err != nil {
		return err
	}
	if err := c.Run(ctx); err != nil {
		return err
	}
	d := &destination{ctx: ctx, writer: w}
	err = c.Deliver(func(i int) flat.Destination { d.info = infos[i]; return d })
	if err = cmp.Or(err, d.err); err == nil && w.end != nil {
		err = w.end()
	}
	return cmp.Or(err, buffered.Flush(), ctx.Err())
}

// destination writes each read. Only a GPU's large ones need its room.
type destination struct {
	ctx context.Context
	*writer
	info Info
	room []byte
	err  error
}

func (d *destination) Room() []byte {
	size := prim.Count(d.info.Shape) * d.info.DType.Size()
	if int64(size) > hostmem.Total()/2 { // Go's heap running out is fatal
		d.err = cmp.Or(d.err, fmt.Errorf("tensor %q is more than half of the host's memory", d.info.Name))
	}
	if d.err != nil {
		return nil
	}
	d.room = slices.Grow(d.room[:0], size)[:size]
	return d.room
}

func (d *destination) Fill(data []byte) {
	if d.err != nil {
		return
	}
	var w io.Writer
	w, d.err = d.next(d.info)
	for piece := range slices.Chunk(data, 16<<20) {
		if d.err = cmp.Or(d.err, d.ctx.Err()); d.err == nil {
			_, d.err = w.Write(piece)
		}
	}
}
