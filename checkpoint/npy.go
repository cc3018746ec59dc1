package checkpoint

import (
	"encoding/binary"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/lullgraph/lull/internal/prim"
	"github.com/lullgraph/lull/ops"
)

const (
	npyMagic     = "\x93NUMPY"
	maxNpyHeader = 1 << 20
)

var npyTypes = map[string]ops.DType{
	"b1": ops.Bool, "i1": ops.Int8, "i2": ops.Int16, "i4": ops.Int32, "i8": ops.Int64, "u1": ops.Uint8, "u2": ops.Uint16,
	"u4": ops.Uint32, "u8": ops.Uint64, "f2": ops.Float16, "f4": ops.Float32, "f8": ops.Float64,
}

// The header is a Python dict with these three keys, in any order.
var (
	npyDescr = regexp.MustCompile(`['"]descr['"]\s*:\s*(?:['"]([<>|=]?)([^'"]*)['"]|\[)`)
	npyOrder = regexp.MustCompile(`['"]fortran_order['"]\s*:\s*(True|False)`)
	npyShape = regexp.MustCompile(`['"]shape['"]\s*:\s*\(([^)]*)\)`)
)

// npyHeader returns the text of a header, and where the elements begin.
func npyHeader(data blob) (text string, end int64, err error) {
	in, err := data.from(0)
	if err != nil {
		return "", 0, err
	}
	var fixed [12]byte
	if _, err := io.ReadFull(in, fixed[:10]); err != nil || string(fixed[:6]) != npyMagic {
		return "", 0, damaged("it does not begin as a .npy array does")
	}
	switch end = 10; fixed[6] {
	case 1:
	case 2, 3:
		_, err = io.ReadFull(in, fixed[10:])
		end = 12
	default:
		return "", 0, unsupported("version %d of .npy", fixed[6])
	}
	length := int64(binary.LittleEndian.Uint32(fixed[8:]))
	if err != nil || length > min(maxNpyHeader, data.Size()-end) {
		return "", 0, damaged("its .npy header claims %d bytes; there are %d, and the limit is %d", length, data.Size(), maxNpyHeader)
	}
	header := make([]byte, length)
	if _, err := io.ReadFull(in, header); err != nil {
		return "", 0, damaged("its .npy header: %v", err)
	}
	return string(header), end + length, nil
}

func (r *Reader) readNpy(name string, data blob) error {
	text, end, err := npyHeader(data)
	if err != nil {
		return err
	}
	descr, order, shape := npyDescr.FindStringSubmatch(text), npyOrder.FindStringSubmatch(text), npyShape.FindStringSubmatch(text)
	if descr == nil || order == nil || shape == nil {
		return damaged("its .npy header %.80q lacks descr, fortran_order or shape", text)
	}
	e := &entry{Info: Info{Name: name, DType: npyTypes[descr[2]], Shape: []int{}}, data: data, offset: end, bigEndian: descr[1] == ">"}
	for _, field := range strings.Fields(strings.ReplaceAll(shape[1], ",", " ")) {
		n, err := strconv.Atoi(strings.TrimSuffix(field, "L")) // as Python 2 wrote it
		if err != nil {
			return damaged("its .npy header has the shape (%.80s)", shape[1])
		}
		e.Shape = append(e.Shape, n)
	}
	if order[1] == "True" {
		reversed := slices.Clone(e.Shape)
		slices.Reverse(reversed)
		e.strides = prim.Strides(reversed)
		slices.Reverse(e.strides)
	}
	if e.DType == 0 {
		e.Err = unsupported("the NumPy type %.40q; only booleans, integers and floats are", descr[1]+descr[2])
	}
	if err := r.add(e); err != nil || e.Err != nil {
		return err
	}
	// Arrays that were saved one after another would otherwise be lost.
	if extra := data.Size() - end - int64(prim.Count(e.Shape)*e.DType.Size()); extra > 0 {
		return damaged("%d bytes follow the array", extra)
	}
	return nil
}

func writeNpyHeader(w io.Writer, info Info) error {
	descr := keyOf(npyTypes, info.DType)
	if descr == "" {
		return unsupported("tensor %q is %v, which NumPy lacks; Cast it, or save safetensors", info.Name, info.DType)
	}
	var shape strings.Builder
	for _, n := range info.Shape {
		fmt.Fprint(&shape, n, ", ")
	}
	text := fmt.Sprintf("{'descr': '<%s', 'fortran_order': False, 'shape': (%s), }", descr, &shape)
	text += strings.Repeat(" ", -(len(text)+11)&63) + "\n"
	_, err := w.Write(append(binary.LittleEndian.AppendUint16([]byte(npyMagic+"\x01\x00"), uint16(len(text))), text...))
	return err
}

func npyWriter(w io.Writer, infos []Info) (*writer, error) {
	if len(infos) != 1 {
		return nil, unsupported("%d tensors in a .npy file, which has one; save .npz or safetensors", len(infos))
	}
	return &writer{next: func(info Info) (io.Writer, error) { return w, writeNpyHeader(w, info) }}, nil
}
