package zarr

import (
	"slices"

	"github.com/lullgraph/lull/internal/fault"
	"github.com/lullgraph/lull/internal/prim"
)

// pipeline is a list of codecs: transposes, one that makes bytes, and then filters.
type pipeline struct {
	order     []int // the axes as they are stored; nil if as they are
	shape     []int // in that order
	size      int   // of an element
	bytes     int   // of the decoded chunk, unless it is a shard
	bigEndian bool
	shard     *shard
	filters   []filter // in the order of decoding
	checksums int      // how many of them are crc32c
}

const maxNesting = 8

func newPipeline(codecs []extension, shape []int, dtype prim.DType, depth int) (*pipeline, error) {
	p, serialised := &pipeline{shape: shape, size: 1}, false
	if dtype != 0 {
		p.size = dtype.Size()
	}
	for _, c := range codecs {
		f := filters[c.Name]
		if f == nil && !slices.Contains([]string{"transpose", "bytes", "sharding_indexed"}, c.Name) && (c.Name != "vlen-utf8" || dtype != 0) {
			return nil, fault.Unsupported("the codec %.40q; bytes, transpose, sharding_indexed, blosc, zstd, gzip and crc32c are", c.Name)
		}
		s, err := c.settings()
		switch {
		case err != nil:
			return nil, err
		case (f != nil) != serialised || depth > maxNesting:
			return nil, fault.Damaged("the codec %q is out of place", c.Name)
		case c.Name == "blosc" && !slices.Contains([]string{"", "lz4", "lz4hc", "zstd", "zlib"}, s.Compressor):
			return nil, fault.Unsupported("Blosc's compressor %.40q; lz4, lz4hc, zstd and zlib are", s.Compressor)
		case f != nil:
			if p.filters = slices.Insert(p.filters, 0, f); c.Name == "crc32c" {
				p.checksums++
			}
		case c.Name == "transpose":
			err = p.transpose(s.Order)
		case c.Name == "sharding_indexed":
			p.shard, err = newShard(s, p.shape, dtype, depth)
		case (c.Name == "bytes") != (dtype != 0) || p.size > 1 && s.Endian != "little" && s.Endian != "big":
			return nil, fault.Damaged("the codec %q, with endian %.40q, does not suit the type", c.Name, s.Endian)
		case prim.Count(p.shape) > maxChunk/p.size:
			return nil, fault.Damaged("a chunk of shape %v is past the limit of %d bytes", p.shape, maxChunk)
		default:
			p.bytes, p.bigEndian = prim.Count(p.shape)*p.size, s.Endian == "big"
		}
		if serialised = c.Name != "transpose"; err != nil {
			return nil, err
		}
	}
	if !serialised {
		return nil, fault.Damaged("no codec makes bytes of its elements")
	}
	return p, nil
}

func (p *pipeline) transpose(order []int) error {
	sorted := slices.Compact(slices.Sorted(slices.Values(order)))
	if len(order) != len(p.shape) || len(sorted) != len(order) || sorted[0] != 0 || sorted[len(sorted)-1] != len(order)-1 {
		return fault.Damaged("%v is no order of %d axes", order, len(p.shape))
	}
	if p.shape = permuted(p.shape, order); p.order != nil {
		order = permuted(p.order, order)
	}
	p.order = order
	return nil
}

// decode fills dst with a chunk's elements from a byte on. With filters, it takes them all.
func (p *pipeline) decode(dst []byte, from span, first int) (err error) {
	switch {
	case p.filters != nil:
		_, err = p.unfilter(dst, from)
	case from.size != int64(p.bytes):
		err = wrongSize(from.size, p.bytes)
	default:
		err = from.part(int64(first), int64(len(dst))).read(dst)
	}
	for i := 0; p.bigEndian && i < len(dst); i += p.size {
		slices.Reverse(dst[i : i+p.size])
	}
	return err
}

// unfilter runs the filters. It takes a nil dst if the size of the result is not known.
func (p *pipeline) unfilter(dst []byte, from span) ([]byte, error) {
	// No compressor makes its input half as large again.
	if from.size > maxChunk || dst != nil && from.size > int64(len(dst))*3/2+4096 {
		return nil, fault.Damaged("its %d bytes are too many for a chunk", from.size)
	}
	scratch := borrow(int(from.size))
	defer scratch.giveBack()
	data := scratch.data
	err := from.read(data)
	for i := 0; err == nil && i < len(p.filters); i++ {
		var into []byte
		if i == len(p.filters)-1 {
			into = dst
		}
		if data, err = p.filters[i](into, data); err != nil {
			err = fault.Damaged("%v", err)
		}
	}
	switch {
	case err != nil:
		return nil, err
	case dst == nil:
		return slices.Clone(data), nil
	case len(data) != len(dst):
		return nil, wrongSize(int64(len(data)), len(dst))
	case &data[0] != &dst[0]:
		copy(dst, data)
	}
	return dst, nil
}

func wrongSize(got int64, want int) error {
	return fault.Damaged("it has %d bytes where %d are expected", got, want)
}
