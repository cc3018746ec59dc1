package zarr

import "encoding/binary"

var little = binary.LittleEndian

// swap takes two words as rows of 2×2 matrices whose entries have some bits, and
// transposes each. The mask has the low entry of every row.
func swap(a, b uint64, bits uint, mask uint64) (uint64, uint64) {
	t := (a>>bits ^ b) & mask
	return a ^ t<<bits, b ^ t
}

func swap8(a, b uint64) (uint64, uint64)  { return swap(a, b, 8, 0x00ff00ff00ff00ff) }
func swap16(a, b uint64) (uint64, uint64) { return swap(a, b, 16, 0x0000ffff0000ffff) }
func swap32(a, b uint64) (uint64, uint64) { return swap(a, b, 32, 0x00000000ffffffff) }

// unshuffleBytes joins planes, each of one byte of every element. The usual sizes take
// eight elements at a time.
func unshuffleBytes(dst, src []byte, size int) {
	n, first := len(src)/size, joinVectors(dst, src, size)
	i := first
	plane := func(j int) []byte { return src[j*n:][:n] }
	switch size {
	case 2:
		for p0, p1 := plane(0), plane(1); i+8 <= n; i += 8 {
			a, b := swap32(swap16(swap8(little.Uint64(p0[i:i+8]), little.Uint64(p1[i:i+8]))))
			out := dst[2*i : 2*i+16]
			little.PutUint64(out, a)
			little.PutUint64(out[8:], b)
		}
	case 4, 8:
		for half := 0; half < size; half += 4 {
			p0, p1, p2, p3 := plane(half), plane(half+1), plane(half+2), plane(half+3)
			for i = first; i+8 <= n; i += 8 {
				a, b := swap8(little.Uint64(p0[i:i+8]), little.Uint64(p1[i:i+8]))
				c, d := swap8(little.Uint64(p2[i:i+8]), little.Uint64(p3[i:i+8]))
				a, c = swap16(a, c)
				b, d = swap16(b, d)
				if size == 8 { // a has half of elements 0 and 4, b of 1 and 5, and so on
					for j, pair := range [...]uint64{a, b, c, d} {
						little.PutUint32(dst[8*(i+j)+half:], uint32(pair))
						little.PutUint32(dst[8*(i+j+4)+half:], uint32(pair>>32))
					}
					continue
				}
				a, b = swap32(a, b)
				c, d = swap32(c, d)
				out := dst[4*i : 4*i+32]
				little.PutUint64(out, a)
				little.PutUint64(out[8:], c)
				little.PutUint64(out[16:], b)
				little.PutUint64(out[24:], d)
			}
		}
	}
	for ; i < n; i++ {
		for j := range size {
			dst[i*size+j] = src[j*n+i]
		}
	}
}

// unshuffleBits joins planes, each of one bit of every element. Their number is a
// multiple of 8.
func unshuffleBits(dst, src []byte, size int) {
	groups := len(src) / size / 8
	for j := range size {
		for g := range groups {
			var x uint64
			for bit := range 8 {
				x |= uint64(src[(8*j+bit)*groups+g]) << (8 * bit)
			}
			// Transpose the 8×8 bits, by blocks of 1, 2 and 4.
			for step, mask := range [...]uint64{0x00aa00aa00aa00aa, 0x0000cccc0000cccc, 0x00000000f0f0f0f0} {
				t := (x ^ x>>(7<<step)) & mask
				x ^= t ^ t<<(7<<step)
			}
			for i := range 8 {
				dst[(8*g+i)*size+j] = byte(x >> (8 * i))
			}
		}
	}
}
