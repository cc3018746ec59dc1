package flat

import "context"

// Runner is a device as package graph sees it.
type Runner interface {
	// Enter keeps the device's memory mapped until Leave. It fails once the
	// device is closed. Run, Upload and Host are called between the two.
	Enter() error
	Leave()

	// Run allocates and computes p's outputs, and waits for them.
	Run(ctx context.Context, p *Program) error
	// Upload allocates b and copies data to it.
	Upload(b *Buffer, data []byte) error
	// Host returns b's bytes, valid while b has an owner.
	Host(b *Buffer) []byte
	// Committed counts a transaction that succeeded.
	Committed()

	Name() string
	// Fallback says why the device is not the best that was hoped for, or is nil.
	Fallback() error
	// Limit returns the most bytes that may be in use.
	Limit() int64
	Stats() Stats
	Closed() bool
	Close() error
}

// Stats has the fields of device.Stats, which documents them.
type Stats struct {
	Commits, Kernels, Compiles, Syncs   int64
	BytesUploaded, BytesRead            int64
	BytesLive, BytesPeak, BytesReserved int64
	Allocations                         int64
}
