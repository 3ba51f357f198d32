package bench

import (
	"context"
	"iter"
	"time"
)

// Store holds the objects of benchmarks, apart from all others. An absent object gives fs.ErrNotExist.
type Store interface {
	put(ctx context.Context, name string, data []byte) error
	// read fills buf from the start of an object, as far as that goes.
	read(ctx context.Context, name string, buf []byte) (int, error)
	size(ctx context.Context, name string) (int64, error)
	// list calls progress now and then, also while it finds nothing.
	list(ctx context.Context, prefix string, progress func()) iter.Seq2[string, error]
	remove(ctx context.Context, name string) error
	// discard is not measured. It succeeds if the object is gone, whoever removed it or the whole store.
	discard(ctx context.Context, name string) error
}

// Target is a pool or a bucket: a Store through which the processes of runs also find each other.
type Target interface {
	Store
	// Announce shows Clean that a run is alive, until stop is called. ctx covers only this call.
	Announce(ctx context.Context, run RunID) (stop func(), err error)
	// Alive reports whether some process of a run still announces it.
	Alive(ctx context.Context, run RunID) (bool, error)
	// Report describes a result that has just been measured here.
	Report(run RunID, load Load, r *Result) *Report

	get(ctx context.Context, name string) ([]byte, error)
	// listen responds to the orders of all coordinators, until stop is called. ctx covers only this call.
	listen(ctx context.Context, respond func(order []byte) []byte) (stop func(), err error)
	call(run RunID) caller
}

// caller is a coordinator's line to the helpers.
type caller interface {
	// send gives an order to all who listen, and returns the answers that are new. They may
	// be to an earlier order. pause is how long the next order can wait.
	send(ctx context.Context, o order) (answers [][]byte, pause time.Duration, err error)
	hangUp(ctx context.Context) error
}
