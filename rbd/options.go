package rbd

import (
	"cmp"
	"io/fs"
	"time"

	"github.com/shoal-storage/shoal/librados"
)

// An Option changes a call. Each says which calls heed it. The others ignore it,
// unless it chooses what a call works on: AtSnapshot, FromSnapshot and Unfinished
// give fs.ErrInvalid where they are not heeded.
type Option func(*options)

type options struct {
	readOnly   bool
	snapshot   string
	handOver   bool
	yields     bool
	unfinished bool
	raw        bool
	from       string
	label      string
	onWait     func(Holder)
	onProgress func(done, total int64)
	patience   time.Duration
	trace      tracer
}

func gather(opts []Option) options {
	o := options{patience: patience, onWait: func(Holder) {}, onProgress: func(int64, int64) {}}
	for _, opt := range opts {
		opt(&o)
	}
	return o
}

// unheeded refuses a choice that the call has not taken out of o. Going on would
// work on something else than the caller meant: Remove with AtSnapshot would drop
// the whole image.
func (o options) unheeded() error {
	switch {
	case o.snapshot != "":
		return errorf(fs.ErrInvalid, "AtSnapshot is only for Open, Copy, Export and the function ExportDiff")
	case o.from != "":
		return errorf(fs.ErrInvalid, "FromSnapshot is only for ExportDiff")
	case o.unfinished:
		return errorf(fs.ErrInvalid, "Unfinished is only for List")
	}
	return nil
}

// checkUnheeded is unheeded for a call that needs no option. It is free without any.
func checkUnheeded(opts []Option) error {
	if len(opts) == 0 {
		return nil
	}
	return gather(opts).unheeded()
}

// take clears a choice that the call heeds, and returns it.
func take[T any](choice *T) (taken T) {
	taken, *choice = *choice, taken
	return taken
}

// store starts a call on a pool.
func (o options) store(p *librados.Pool) (store, error) {
	if err := o.unheeded(); err != nil {
		return store{}, err
	}
	return newStore(p, o.trace)
}

// doing labels an ownership with its work, unless the caller gave a label.
func (o options) doing(work string) options {
	o.label = cmp.Or(o.label, work)
	return o
}

// ReadOnly has Open leave the image to its owner. The Image follows that one's
// writes and resizes.
func ReadOnly() Option { return func(o *options) { o.readOnly = true } }

// AtSnapshot has Open, Copy, Export and ExportDiff read a snapshot, unless name is
// empty. Such an Image is read-only.
func AtSnapshot(name string) Option { return func(o *options) { o.snapshot = name } }

// RequestHandOver has Open ask a live owner to finish its writes and let go,
// where it would otherwise fail with ErrBusy.
func RequestHandOver() Option { return func(o *options) { o.handOver = true } }

// OwnerLabel sets the label by which others are told what holds the image, such as
// "NBD server on /run/disk.sock".
func OwnerLabel(label string) Option { return func(o *options) { o.label = label } }

// OnWait has f called when a call starts to wait for an owner that does not answer.
func OnWait(f func(Holder)) Option { return func(o *options) { o.onWait = f } }

// OnProgress has a long call report the bytes that it has dealt with. The total is
// zero if it is unknown. f is called by one goroutine at a time.
func OnProgress(f func(done, total int64)) Option { return func(o *options) { o.onProgress = f } }

// Unfinished has List give the names whose creation or removal is under way, or
// was interrupted, instead. Remove clears such a name.
func Unfinished() Option { return func(o *options) { o.unfinished = true } }
