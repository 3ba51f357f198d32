// Package volume is one mount's view of a file system: the inodes that its kernel
// knows, its open files, and their buffers. It has all the behaviour of a mount, and
// none of FUSE. The kernel checks permissions.
//
// Calls wait for the cluster until their context ends. Errno turns their errors into
// what a system call returns.
package volume

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/shoal-storage/shoal/internal/fs/meta"
	"github.com/shoal-storage/shoal/librados"
)

// Options say how a file system is mounted.
type Options struct {
	ReadOnly bool
	UID, GID uint32        // Of the top directory of a new file system.
	Where    string        // The mount point, for other mounts' logs.
	TTL      time.Duration // Zero stands for meta.DefaultTTL.
	// Invalidate has the kernel forget an inode's attributes, and with data its pages.
	Invalidate func(ino meta.Ino, data bool)
	Logger     *slog.Logger

	// Tests use these to decide what happens between any two ops.
	sending func(ctx context.Context, object string, write bool) error
	manual  bool // Nothing is saved or collected unasked.
}

// Volume is safe for concurrent use.
type Volume struct {
	opts  Options
	store *meta.Store

	writeMemory, readMemory *semaphore.Weighted
	starved                 atomic.Int32 // Writers that wait for memory.

	mu       sync.Mutex
	nodes    map[meta.Ino]*node
	active   map[*file]bool       // Those with work to finish. Each holds its node.
	retries  map[uint32]time.Time // Threads whose open is being repeated by the kernel.
	refused  map[uint32]refusal   // By thread.
	lastFree time.Time            // When the collector last freed something.
	untold   int                  // Losses that no call has reported.

	pressure, collectSoon chan struct{}
	collecting            chan struct{}
	space                 spaceCache

	life    context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
}

// Open mounts the file system in p's namespace, and unless it is read-only, makes it if
// there is none. ctx covers only this call.
func Open(ctx context.Context, p *librados.Pool, opts Options) (_ *Volume, err error) {
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	if opts.Invalidate == nil {
		opts.Invalidate = func(meta.Ino, bool) {}
	}
	v := &Volume{
		opts:        opts,
		writeMemory: semaphore.NewWeighted(writeMemory),
		readMemory:  semaphore.NewWeighted(readMemory),
		nodes:       map[meta.Ino]*node{meta.Root: {ino: meta.Root, refs: 1}},
		active:      map[*file]bool{},
		retries:     map[uint32]time.Time{},
		refused:     map[uint32]refusal{},
		pressure:    make(chan struct{}, 1),
		collectSoon: make(chan struct{}, 1),
		collecting:  make(chan struct{}, 1),
	}
	if v.store, err = meta.Open(p, meta.Options{Observe: v.observe, Sending: opts.sending, Logger: opts.Logger}); err != nil {
		return nil, err
	}
	if opts.ReadOnly {
		err = v.store.Check(ctx)
	} else {
		err = v.store.Format(ctx, opts.UID, opts.GID)
	}
	if err != nil {
		return nil, err
	}
	v.life, v.stop = context.WithCancel(context.Background())
	err = v.store.Join(ctx, meta.Presence{
		Where: opts.Where, TTL: cmp.Or(opts.TTL, meta.DefaultTTL), Rarely: opts.manual, Answer: v.answer, Departed: v.kickCollector,
	})
	if err != nil && (!opts.ReadOnly || !errors.Is(err, fs.ErrPermission)) {
		v.stop()
		return nil, err
	}
	if !opts.ReadOnly && !opts.manual {
		v.workers.Go(v.writeBack)
		v.workers.Go(v.collectOften)
	}
	return v, nil
}

// Member reports whether other mounts know of this one. With a key that may only read
// they do not, so its locks are its own, and its open files can be removed under it.
func (v *Volume) Member() bool { return v.store.Self() != nil }

// Close writes what is buffered, and leaves. An error means that some of it may be lost.
// No other call may start once it has.
func (v *Volume) Close(ctx context.Context) (err error) {
	for _, f := range v.activeFiles() {
		if failed := f.do(ctx, false, f.settle); failed != nil {
			err = errors.Join(err, fmt.Errorf("write inode %d: %w", f.node.ino, failed))
		}
	}
	if err == nil && !v.opts.ReadOnly {
		v.letAllGo()
		// What is left is the next mount's work.
		tidy, cancel := context.WithTimeout(ctx, 2*time.Second)
		_ = v.collectOrphans(tidy)
		cancel()
	}
	v.stop()
	v.workers.Wait()
	// If only this fails, the others take over after the TTL, and nothing is lost.
	if failed := v.store.Leave(ctx, err == nil); failed != nil {
		v.opts.Logger.Warn("could not tell the other mounts of the unmount", "err", failed)
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if err == nil && v.untold > 0 {
		return errors.New("writes were lost without any program being told; the log names the inodes")
	}
	return err
}

// Errno returns what a system call gives for err, and logs the cause of an EIO.
func (v *Volume) Errno(err error) syscall.Errno {
	if err == nil {
		return 0
	}
	if moved, ok := errors.AsType[*meta.MovedError](err); ok {
		err = moved.Unwrap()
	}
	// One that is wrapped is a socket's, and says nothing about the file.
	if errno, ok := err.(syscall.Errno); ok { //nolint:errorlint // See above.
		return errno
	}
	switch _, lost := errors.AsType[*lostWrite](err); {
	case errors.Is(err, librados.ErrNoSpace):
		return syscall.ENOSPC
	case lost: // It has been logged, and trying again does not help.
	case errors.Is(err, context.Canceled):
		return syscall.EINTR
	default:
		v.opts.Logger.Error("a call failed", "err", err)
	}
	return syscall.EIO
}

func (v *Volume) writable() error {
	if v.opts.ReadOnly {
		return syscall.EROFS
	}
	return nil
}

func signal(ch chan struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}

// enter takes a turn, which is given back by receiving from it.
func enter(ctx context.Context, turn chan struct{}) error {
	select {
	case turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func await(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
