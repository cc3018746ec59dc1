package zarr

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// filter decodes bytes. A dst that is not nil has the size that is expected, and is
// where the result is best put.
type filter func(dst, src []byte) ([]byte, error)

var filters = map[string]filter{"blosc": unblosc, "zstd": unzstd, "gzip": gunzip, "crc32c": checkCRC}

// The only errors are for bad options. A decoder that reads no stream has no goroutine.
var (
	zstdInto, _  = zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecodeAllCapLimit(true))
	zstdAlone, _ = zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxChunk))
)

func unzstd(dst, src []byte) (data []byte, err error) {
	if dst == nil {
		data, err = zstdAlone.DecodeAll(src, nil)
	} else {
		data, err = zstdInto.DecodeAll(src, slices.Clip(dst)[:0])
	}
	if err != nil {
		return nil, fmt.Errorf("zstd: %w", err)
	}
	return data, nil
}

func gunzip(dst, src []byte) ([]byte, error) {
	in, err := gzip.NewReader(bytes.NewReader(src))
	if err == nil {
		dst, err = inflate(dst, in)
	}
	if err != nil {
		return nil, fmt.Errorf("gzip: %w", err)
	}
	return dst, nil
}

// inflate reads a stream to its end, where its checksum is.
func inflate(dst []byte, in io.Reader) (_ []byte, err error) {
	if dst == nil {
		dst, err = io.ReadAll(io.LimitReader(in, maxChunk))
	} else {
		_, err = io.ReadFull(in, dst)
	}
	if err != nil {
		return nil, err
	}
	if n, err := io.ReadFull(in, make([]byte, 1)); n > 0 {
		return nil, fmt.Errorf("it has more than %d bytes", len(dst))
	} else if !errors.Is(err, io.EOF) {
		return nil, err
	}
	return dst, nil
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checkCRC(_, src []byte) ([]byte, error) {
	n := len(src) - crc32.Size
	if n < 0 || crc32.Checksum(src[:n], castagnoli) != binary.LittleEndian.Uint32(src[n:]) {
		return nil, errors.New("its crc32c does not match")
	}
	return src[:n], nil
}
