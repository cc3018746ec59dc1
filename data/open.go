package data

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/lullgraph/lull/data/internal/zarr"
	"github.com/lullgraph/lull/internal/fault"
	"github.com/lullgraph/lull/ops"
)

// Open returns a .npy file, or what is in a folder of Zarr version 3: an array, or
// AnnData's form of a CSR matrix or a categorical column, whose codes are Int64.
//
// The element, if given, is a path within a Zarr group, such as "X" or "obs/type". For an
// AnnData store it defaults to "X". In a collection that annbatch wrote, it is taken from
// each dataset in turn.
func Open(path string, element ...string) (Source, error) {
	s, err := open(path, filepath.Join(element...))
	if err != nil {
		return nil, fault.Here().Wrap("Open", err)
	}
	return s, nil
}

func open(path, element string) (*source, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	// Chunks are opened later, when the working directory may be another.
	if path, err = filepath.Abs(path); err != nil {
		return nil, err
	}
	if info.IsDir() {
		return store{zarr.NewCache()}.open(path, element)
	} else if element != "" {
		return nil, named(path, fault.Unsupported("the element %q of a file; only a Zarr folder has elements", element))
	}
	s, err := openNpy(path, info.Size())
	return s, named(path, err)
}

func named(path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", path, err)
}

// store opens the nodes of one Zarr hierarchy.
type store struct{ cache *zarr.Cache }

func (z store) open(path, element string) (*source, error) {
	node, err := zarr.OpenNode(path)
	switch {
	case err != nil:
		return nil, named(path, err)
	case node.Encoding() == "annbatch-preshuffled":
		return z.collection(path, element)
	case element != "":
		return z.open(filepath.Join(path, element), "")
	case node.Type == "array":
		return z.array(path)
	}
	switch node.Encoding() {
	case "anndata":
		return z.open(path, "X")
	case "csr_matrix":
		return z.csr(node)
	case "categorical":
		return z.categorical(path)
	case "":
		return nil, named(path, fault.Unsupported("a group; name an array in it"))
	}
	return nil, named(path, fault.Unsupported("a group of AnnData's type %.40q; an array, csr_matrix or categorical is", node.Encoding()))
}

func (z store) array(path string) (*source, error) {
	node, err := zarr.OpenNode(path)
	if err != nil {
		return nil, named(path, err)
	}
	a, err := node.Array(z.cache)
	if err != nil {
		return nil, named(path, err)
	}
	return &source{dtype: a.DType, shape: a.Shape, read: func(dst []byte, start, stop int) error {
		return named(path, a.ReadRows(dst, start, stop))
	}}, nil
}

func (z store) csr(node *zarr.Node) (_ *source, err error) {
	var parts [3]*source
	for i, name := range []string{"data", "indices", "indptr"} {
		if parts[i], err = z.array(filepath.Join(node.Path, name)); err != nil {
			return nil, err
		}
	}
	var shape []int
	if json.Unmarshal(node.Attributes.Shape, &shape) != nil || len(shape) != 2 || shape[0] != parts[2].rows()-1 {
		return nil, named(node.Path, fault.Damaged("its shape %.40q does not suit an indptr of %v", node.Attributes.Shape, parts[2].shape))
	}
	s, err := newSparse(node.Path+string(filepath.Separator), parts[0], parts[1], parts[2], shape[1])
	return s, named(node.Path, err)
}

func (z store) categorical(path string) (*source, error) {
	names, err := z.names(filepath.Join(path, "categories"))
	if err != nil {
		return nil, err
	}
	path = filepath.Join(path, "codes")
	codes, err := z.array(path)
	if err != nil {
		return nil, err
	}
	if codes, err = integers[int64](path, codes, -1, len(names)-1, nil); err != nil {
		return nil, err
	}
	codes.categories = append([]string{}, names...)
	return codes, nil
}

// maxNumbered bounds categories that are integers.
const maxNumbered = 1 << 24

// names reads categories, which are strings or integers.
func (z store) names(path string) (names []string, err error) {
	node, err := zarr.OpenNode(path)
	switch {
	case err != nil:
		return nil, named(path, err)
	case node.Encoding() == "nullable-string-array": // whose mask is clear, for categories
		return z.names(filepath.Join(path, "values"))
	case !strings.Contains(node.DataType.Name, "int") || len(node.Shape) != 1 || node.Shape[0] > maxNumbered:
		names, err = node.Strings(z.cache)
		return names, named(path, err)
	}
	s, err := z.array(path)
	if err == nil {
		s, err = integers[int64](path, s, -1<<(strconv.IntSize-1), 1<<(strconv.IntSize-1)-1, nil)
	}
	if err != nil {
		return nil, err
	}
	numbers := make([]int64, s.rows())
	if err := s.ReadRows(bytesOf(numbers), 0, len(numbers)); err != nil {
		return nil, err
	}
	for _, n := range numbers {
		names = append(names, strconv.FormatInt(n, 10))
	}
	return names, nil
}

func (z store) collection(path, element string) (*source, error) {
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	// They are numbered from 0, so one that is missing fails to open.
	count := len(slices.DeleteFunc(entries, func(e os.DirEntry) bool {
		number, found := strings.CutPrefix(e.Name(), "dataset_")
		_, err := strconv.Atoi(number)
		return !found || err != nil
	}))
	if count == 0 {
		return nil, named(path, fmt.Errorf("%w: the collection has no dataset", ops.ErrShape))
	}
	parts := make([]*source, count)
	for i := range parts {
		if parts[i], err = z.open(filepath.Join(path, fmt.Sprint("dataset_", i)), element); err != nil {
			return nil, err
		}
	}
	s, err := concat(parts)
	return s, named(path, err)
}
