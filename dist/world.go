package dist

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lullgraph/lull/dist/internal/mpi"
	"github.com/lullgraph/lull/internal/fault"
	"github.com/lullgraph/lull/ops"
)

// The kinds of failure that are a world's own, for errors.Is.
var (
	// ErrPeer reports that another rank has failed in this call, or is making a different one.
	// The world stays usable.
	ErrPeer = errors.New("the ranks disagree")
	// ErrClosed reports a world that was closed, whose MPI failed, or whose context ended while
	// it waited for other ranks. All that is left is to exit, which ends the job.
	ErrClosed = errors.New("the world has ended")
)

// World is all the ranks of a job. Its calls run one at a time.
type World struct {
	place mpi.Place
	// thread runs functions on the one thread that may call MPI.
	thread chan func()

	mu       sync.Mutex
	ended    error
	closed   bool
	staging  map[stagingKey][]byte
	averages []ops.Tensor // the buckets of the last Average
}

var initialised atomic.Bool

// Init joins the job that mpirun or srun has started, or makes one of a single rank. MPI allows
// it once in a process.
func Init() (*World, error) {
	if initialised.Swap(true) {
		return nil, fault.New(ErrClosed, "Init", "it was called before")
	}
	w := &World{thread: make(chan func()), staging: map[stagingKey][]byte{}}
	go func() {
		runtime.LockOSThread()
		for f := range w.thread {
			f()
		}
	}()
	if err := w.call(func() (err error) {
		w.place, err = mpi.Init()
		return err
	}); err != nil {
		close(w.thread)
		return nil, fault.Here().Wrap("Init", err)
	}
	return w, nil
}

// Rank returns this process's number, from 0.
func (w *World) Rank() int { return w.at().Rank }

// Size returns the number of ranks.
func (w *World) Size() int { return w.at().Size }

// LocalRank returns this process's number among those of its machine, by which it may choose a GPU.
func (w *World) LocalRank() int { return w.at().LocalRank }

func (w *World) at() mpi.Place {
	if w == nil {
		return mpi.Place{}
	}
	return w.place
}

// call runs f on MPI's thread. Its failure ends the world.
func (w *World) call(f func() error) error {
	done := make(chan error)
	w.thread <- func() { done <- f() }
	if err := <-done; err != nil {
		w.ended = fmt.Errorf("%w: %w", ErrClosed, err)
	}
	return w.ended
}

// collective runs one call of a user's.
func (w *World) collective(op string, f func() error) error {
	if w.Size() == 0 {
		return fault.New(ErrClosed, op, "it is nil, or did not come from Init")
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ended != nil {
		return fault.Here().Wrap(op, w.ended)
	} else if err := f(); err != nil {
		return fault.Here().Wrap(op, err)
	}
	return nil
}

// A rank looks for the others' votes without a pause for eagerTime, which covers the usual
// difference between two steps, and then between naps.
const (
	eagerTime = 20 * time.Millisecond
	napTime   = 200 * time.Microsecond
)

// agree returns nil if every rank is about to make the same call. failure is why this one cannot.
func (w *World) agree(ctx context.Context, call string, failure error) error {
	if ctx == nil {
		ctx, failure = context.Background(), errors.New("the context is nil")
	}
	failure = cmp.Or(failure, ctx.Err())
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(call))
	vote := mpi.Vote{int64(hash.Sum64()), ^int64(hash.Sum64())}
	if failure != nil {
		vote[2], call = 1, fmt.Sprintf("%.*s%s%v", callBytes/2, call, failedCall, failure)
	}
	var most mpi.Vote
	err := w.call(func() (err error) {
		start := time.Now()
		most, err = mpi.Elect(vote, func() error {
			if time.Since(start) < eagerTime {
				return nil
			}
			time.Sleep(napTime)
			return ctx.Err()
		})
		return err
	})
	if err != nil || most == vote && failure == nil {
		return err
	}
	dissent := w.dissent(call, most[2] == 1) // in which every rank takes part
	return cmp.Or(failure, dissent)
}

// callBytes is how much of each rank's call an error can quote.
const callBytes = 1024

const failedCall = ", which failed: "

// dissent has all the ranks say what they were doing, and names one that differs or failed.
func (w *World) dissent(call string, failed bool) error {
	all := make([]byte, callBytes*w.Size())
	said := func(rank int) []byte { return all[rank*callBytes:][:callBytes] }
	copy(said(w.Rank()), call)
	if err := w.call(func() error { return mpi.Gather(all, w.Size()) }); err != nil {
		return err
	}
	for rank := range w.Size() {
		if text := said(rank); !bytes.Equal(text, said(w.Rank())) && (!failed || bytes.Contains(text, []byte(failedCall))) {
			return fmt.Errorf("%w: rank %d calls %.*s, and rank %d calls %s", ErrPeer, w.Rank(), callBytes, call, rank, bytes.TrimRight(text, "\x00"))
		}
	}
	return fmt.Errorf("%w: rank %d calls %.*s…, and another differs after that", ErrPeer, w.Rank(), callBytes, call)
}

// Barrier returns when every rank has called it.
func (w *World) Barrier(ctx context.Context) error {
	return w.collective("Barrier", func() error { return w.agree(ctx, "Barrier", nil) })
}

// Close waits until every rank has called it, and leaves the job. Meanwhile their other calls
// fail with ErrPeer. Calling it again does nothing.
func (w *World) Close() error {
	if w != nil && w.wasClosed() {
		return nil
	}
	return w.collective("Close", func() error {
		for w.ended == nil && w.agree(context.Background(), "Close", nil) != nil {
			continue
		}
		if w.ended != nil || w.call(mpi.Finalize) != nil {
			return w.ended
		}
		close(w.thread)
		w.releaseAverages()
		w.ended, w.closed, w.staging = ErrClosed, true, nil
		return nil
	})
}

func (w *World) wasClosed() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.closed
}
