package rbd

import (
	"cmp"
	"time"
)

// An Option changes a call. Each says which calls heed it; the others ignore it.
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

// doing labels an ownership with its work, unless the caller gave a label.
func (o options) doing(work string) options {
	o.label = cmp.Or(o.label, work)
	return o
}

// ReadOnly has Open leave the image to its owner. The Image follows that one's
// writes and resizes.
func ReadOnly() Option { return func(o *options) { o.readOnly = true } }

// AtSnapshot has Open and Copy read a snapshot, unless name is empty. Such an
// Image is read-only.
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
