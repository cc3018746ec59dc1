// Package zarr reads arrays of version 3 of the Zarr format from folders.
package zarr

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/lullgraph/lull/internal/fault"
	"github.com/lullgraph/lull/internal/prim"
)

const (
	maxMetadata = 64 << 20
	// maxChunk bounds what is decoded at once: a chunk, or the index of a shard.
	maxChunk = 1<<30 - 1
)

// Node is the zarr.json of an array or a group.
type Node struct {
	Path       string `json:"-"`
	Attributes struct {
		// AnnData's conventions. Another writer may mean anything by these names.
		Encoding json.RawMessage `json:"encoding-type"`
		Shape    json.RawMessage `json:"shape"`
	} `json:"attributes"`

	Format       int             `json:"zarr_format"`
	Type         string          `json:"node_type"`
	Shape        []int           `json:"shape"`
	DataType     extension       `json:"data_type"`
	Grid         extension       `json:"chunk_grid"`
	Keys         extension       `json:"chunk_key_encoding"`
	Fill         json.RawMessage `json:"fill_value"`
	Codecs       []extension     `json:"codecs"`
	Transformers []extension     `json:"storage_transformers"`
}

var knownKeys = []string{
	"attributes", "zarr_format", "node_type", "shape", "data_type", "chunk_grid", "chunk_key_encoding", "fill_value", "codecs",
	"storage_transformers", "dimension_names", "consolidated_metadata",
}

// extension is a name, with settings or alone.
type extension struct {
	Name     string          `json:"name"`
	Settings json.RawMessage `json:"configuration"`
}

func (e *extension) UnmarshalJSON(text []byte) error {
	if text[0] == '"' {
		return json.Unmarshal(text, &e.Name)
	}
	type plain extension
	return json.Unmarshal(text, (*plain)(e))
}

// settings are those of all the extensions that are supported.
type settings struct {
	ChunkShape    []int       `json:"chunk_shape"`
	Separator     string      `json:"separator"`
	Order         []int       `json:"order"`
	Endian        string      `json:"endian"`
	Compressor    string      `json:"cname"`
	Codecs        []extension `json:"codecs"`
	IndexCodecs   []extension `json:"index_codecs"`
	IndexLocation string      `json:"index_location"`
}

func (e extension) settings() (s settings, err error) {
	if e.Settings != nil {
		if err := json.Unmarshal(e.Settings, &s); err != nil {
			return s, fault.Damaged("the configuration of %.40q: %v", e.Name, err)
		}
	}
	return s, nil
}

// OpenNode reads the metadata in a folder.
func OpenNode(path string) (*Node, error) {
	name := filepath.Join(path, "zarr.json")
	info, err := os.Stat(name)
	if errors.Is(err, fs.ErrNotExist) {
		if old, _ := fs.Glob(os.DirFS(path), ".z[ag]r*"); old != nil {
			return nil, fault.Unsupported("version 2 of Zarr; write it again with zarr_format=3")
		}
	}
	if err != nil {
		return nil, err
	} else if info.Size() > maxMetadata {
		return nil, fault.Damaged("its zarr.json has %d bytes, past the limit of %d", info.Size(), maxMetadata)
	}
	text, err := os.ReadFile(name)
	if err != nil {
		return nil, err
	}
	return parseNode(path, text)
}

func parseNode(path string, text []byte) (*Node, error) {
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	n := &Node{Path: path}
	var keys map[string]json.RawMessage
	if err := cmp.Or(json.Unmarshal(text, &keys), json.Unmarshal(text, n)); err != nil {
		return nil, fault.Damaged("its zarr.json: %v", err)
	}
	if n.Format != 3 || n.Type != "array" && n.Type != "group" {
		return nil, fault.Damaged("its zarr.json has zarr_format %d and node_type %.40q", n.Format, n.Type)
	}
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		needed := struct {
			Is bool `json:"must_understand"`
		}{true}
		if !slices.Contains(knownKeys, key) && (json.Unmarshal(keys[key], &needed) != nil || needed.Is) {
			return nil, fault.Unsupported("the key %.40q of zarr.json", key)
		}
	}
	return n, nil
}

// Encoding returns what AnnData says that the node is, or "".
func (n *Node) Encoding() string { return strings.Trim(string(n.Attributes.Encoding), `"`) }

// Array checks that the node is an array of numbers that can be read.
func (n *Node) Array(cache *Cache) (*Array, error) {
	for dtype := prim.Bool; dtype.Valid() && n.Type == "array"; dtype++ {
		if dtype.String() == n.DataType.Name {
			return n.array(dtype, cache)
		}
	}
	if n.Type != "array" {
		return nil, fault.Damaged("it is a group, and not an array")
	}
	return nil, fault.Unsupported("the type %.40q; only booleans, integers and floats are", n.DataType.Name)
}

// array takes a dtype of 0 for strings.
func (n *Node) array(dtype prim.DType, cache *Cache) (a *Array, err error) {
	a = &Array{Shape: n.Shape, DType: dtype, path: n.Path, cache: cache}
	switch {
	case len(n.Shape) == 0 || len(n.Shape) > prim.MaxRank || slices.Min(n.Shape) < 0 || !prim.Fits(n.Shape):
		return nil, fault.Damaged("its shape %v has no rows, is negative, or is past the limits", n.Shape)
	case n.Grid.Name != "regular":
		return nil, fault.Unsupported("the chunk grid %.40q", n.Grid.Name)
	case len(n.Transformers) > 0:
		return nil, fault.Unsupported("the storage transformer %.40q", n.Transformers[0].Name)
	case n.Keys.Name != "default" && n.Keys.Name != "v2":
		return nil, fault.Unsupported("the chunk key encoding %.40q", n.Keys.Name)
	}
	keys, err := n.Keys.settings()
	if err != nil {
		return nil, err
	}
	if a.separator = cmp.Or(keys.Separator, "."); n.Keys.Name == "default" {
		a.separator = cmp.Or(keys.Separator, "/")
		a.prefix = "c" + a.separator
	}
	grid, err := n.Grid.settings()
	switch a.chunk = grid.ChunkShape; {
	case err != nil:
		return nil, err
	case a.separator != "." && a.separator != "/":
		return nil, fault.Damaged("its separator is %.40q", a.separator)
	case len(a.chunk) != len(a.Shape) || slices.Min(a.chunk) < 1 || !prim.Fits(a.chunk):
		return nil, fault.Damaged("its chunks %v do not suit its shape %v", a.chunk, a.Shape)
	}
	if dtype != 0 {
		if a.fill, err = fillValue(dtype, string(n.Fill)); err != nil {
			return nil, fault.Damaged("its fill_value %.40q is no %v", n.Fill, dtype)
		}
	}
	a.codecs, err = newPipeline(n.Codecs, a.chunk, dtype, 0)
	return a, err
}

// fillValue returns the bytes of an element, given its JSON.
func fillValue(dtype prim.DType, text string) (_ []byte, err error) {
	var bits uint64
	text = strings.Trim(text, `"`)
	hex, isHex := strings.CutPrefix(text, "0x")
	least, _ := dtype.Range()
	switch width := 8 * dtype.Size(); {
	case dtype == prim.Bool:
		var set bool
		if set, err = strconv.ParseBool(text); set {
			bits = 1
		}
	case isHex:
		bits, err = strconv.ParseUint(hex, 16, width)
	case dtype.IsFloat():
		var value float64
		value, err = strconv.ParseFloat(text, 64)
		bits = dtype.Exact(value)
	case least < 0:
		var value int64
		value, err = strconv.ParseInt(text, 10, width)
		bits = uint64(value)
	default:
		bits, err = strconv.ParseUint(text, 10, width)
	}
	return binary.LittleEndian.AppendUint64(nil, bits)[:dtype.Size()], err
}
