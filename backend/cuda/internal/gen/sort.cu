
// order puts one pair of a step in order. The first step of a merge pairs each key
// with its mirror image, so that every step puts the lesser key first.
template <class I> DEVICE void order(u64 *keys, I n, I pair, I apart, bool mirror) {
	const I low = 2 * pair - (pair & (apart - 1)), high = low ^ (mirror ? 2 * apart - 1 : apart);
	if (high < n) {
		const u64 a = keys[low], b = keys[high];
		if (b < a) keys[low] = b, keys[high] = a;
	}
}

// sort_tile sorts one tile of a line or, with merge, takes the last steps of the
// merge of a longer run.
DEVICE void sort_tile(u64 *to, const u64 *from, i64 n, i64 part, i32 tile, bool merge) {
	u64 *keys = (u64 *)shared;
	const i32 count = (i32)minimum<i64>(n - part * tile, tile);
	for (i32 i = threadIdx.x; i < count; i += THREADS) keys[i] = from[part * tile + i];
	for (i32 run = merge ? tile : 2; run <= tile; run *= 2) {
		for (i32 apart = run / 2; apart > 0; apart /= 2) {
			__syncthreads();
			for (i32 pair = threadIdx.x; pair < tile / 2; pair += THREADS) order(keys, count, pair, apart, !merge && apart == run / 2);
		}
	}
	__syncthreads();
	for (i32 i = threadIdx.x; i < count; i += THREADS) to[part * tile + i] = keys[i];
}
