package zarr

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/lullgraph/lull/internal/prim"
)

// FuzzChunk reads one chunk, with no files, which makes it far faster than the fuzzing of
// package data.
func FuzzChunk(f *testing.F) {
	paths, _ := filepath.Glob("../../testdata/arrays/*/c/0/0")
	for _, path := range paths {
		metadata, err := os.ReadFile(filepath.Join(path, "../../../zarr.json"))
		if err != nil {
			f.Fatal(err)
		}
		if chunk, err := os.ReadFile(path); err == nil {
			f.Add(metadata, chunk)
		}
	}
	f.Fuzz(func(t *testing.T, metadata, chunk []byte) {
		node, err := parseNode("", metadata)
		if err != nil {
			return
		}
		a, err := node.Array(NewCache())
		if err != nil || prim.Count(a.chunk) > 1<<16 {
			return
		}
		// Whatever is in the memory beforehand must not show in rows that were read.
		var results [2][]byte
		for i := range results {
			results[i] = bytes.Repeat([]byte{byte(i)}, prim.Count(a.chunk)*a.DType.Size())
			b := box{corner: make([]int, len(a.chunk)), shape: a.chunk, data: results[i], strides: prim.Strides(a.chunk), size: a.DType.Size()}
			r := request{Array: a, bytes: len(b.data), leaf: (*request).readElements}
			if r.readChunk(a.codecs, span{ReaderAt: bytes.NewReader(chunk), size: int64(len(chunk))}, b) != nil {
				return
			}
		}
		if !bytes.Equal(results[0], results[1]) {
			t.Fatal("some bytes were not written")
		}
	})
}
