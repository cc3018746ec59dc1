package zarr

// These take planes n bytes apart, and a count of elements that is a positive multiple of 16.

//go:noescape
func join2(dst, src *byte, n, count int)

//go:noescape
func join4(dst, src *byte, n, count int)

// joinVectors is unshuffleBytes in SSE2, for as many elements as it returns.
func joinVectors(dst, src []byte, size int) int {
	n := len(src) / size
	switch count := n &^ 15; {
	case count > 0 && size == 2:
		join2(&dst[:2*count][0], &src[0], n, count)
		return count
	case count > 0 && size == 4:
		join4(&dst[:4*count][0], &src[0], n, count)
		return count
	}
	return 0
}
