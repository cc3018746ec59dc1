//go:build !amd64

package zarr

func joinVectors(_, _ []byte, _ int) int { return 0 }
