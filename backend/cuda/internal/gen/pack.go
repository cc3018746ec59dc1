package gen

import (
	"encoding/binary"
	"fmt"
)

// MaxPieces is how many pieces one launch of PackSource takes.
const MaxPieces = 128

// PackSource gathers small results so that one copy can read them all. Each
// block moves one piece.
var PackSource = prelude + fmt.Sprintf(`
struct Params {
	struct { const u8 *from; u8 *to; i64 size; } pieces[%d];
};

extern "C" __global__ void __launch_bounds__(THREADS) %s(const Params p) {
	const auto piece = p.pieces[blockIdx.x];
	for (i32 i = 16 * threadIdx.x; i < piece.size; i += 16 * THREADS) {
		const i32 n = (i32)minimum<i64>(piece.size - i, 16);
		store_packed(piece.to + i, n, load_packed<16>(piece.from + i, n));
	}
}
`, MaxPieces, Entry)

// Pieces is the parameters of PackSource.
type Pieces [24 * MaxPieces]byte

// Set makes block i move some bytes. Both addresses are multiples of 16.
func (p *Pieces) Set(i int, from, to uintptr, size int) {
	for j, word := range [...]uintptr{from, to, uintptr(size)} {
		binary.LittleEndian.PutUint64(p[24*i+8*j:], uint64(word))
	}
}
