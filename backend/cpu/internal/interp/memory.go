package interp

import (
	"github.com/lullgraph/lull/backend/cpu/internal/vec"
	"github.com/lullgraph/lull/internal/hostmem"
)

// transfer runs an instruction that loads or stores.
func (m *Machine) transfer(in *vec.Instr, dst *column, src [3]*column, n int) {
	switch m.p.Cursors[in.Imm].Size {
	case 1:
		move[uint8, uint32](m, in, dst, src, n)
	case 2:
		move[uint16, uint32](m, in, dst, src, n)
	case 4:
		move[uint32, uint32](m, in, dst, src, n)
	default:
		move[uint64, uint64](m, in, dst, src, n)
	}
}

func move[Element uint8 | uint16 | uint32 | uint64, Lane uint32 | uint64](m *Machine, in *vec.Instr, dst *column, src [3]*column, n int) {
	cursor, at := &m.p.Cursors[in.Imm], m.cursors[in.Imm]
	offset := func(c *column, i int) uintptr {
		if m.p.Wide {
			return uintptr(c[i])
		}
		return uintptr(view[int32](c, n)[i])
	}
	switch whole := cursor.Size >= 4; {
	case in.Op == vec.Gather:
		lanes := view[Lane](dst, n)
		for i := range lanes {
			lanes[i] = Lane(*hostmem.At[Element](at + offset(src[0], i)))
		}
	case in.Op == vec.Scatter:
		for i, v := range view[Lane](src[0], n) {
			*hostmem.At[Element](at + offset(src[1], i)) = Element(v)
		}
	case in.Op == vec.Load && cursor.Lanes == vec.Fixed:
		fill(dst, in.Type, n, uint64(*hostmem.At[Element](at)))
	case in.Op == vec.Load && whole:
		copy(view[Lane](dst, n), hostmem.Slice[Lane](at, n))
	case in.Op == vec.Load:
		convert(view[Lane](dst, n), hostmem.Slice[Element](at, n))
	case whole:
		copy(hostmem.Slice[Lane](at, n), view[Lane](src[0], n))
	default:
		convert(hostmem.Slice[Element](at, n), view[Lane](src[0], n))
	}
}
