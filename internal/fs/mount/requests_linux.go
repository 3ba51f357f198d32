package mount

import (
	"context"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/shoal-storage/shoal/internal/fs/volume"
	"github.com/shoal-storage/shoal/internal/sleep"
)

// fileSystem translates between the kernel's requests and a volume. A node id is an
// inode number.
type fileSystem struct {
	fuse.RawFileSystem // Answers ENOSYS.

	server *fuse.Server
	v      *volume.Volume
	files  table[openFile]
	dirs   table[*volume.Dir]

	life    context.Context
	cutOff  context.CancelFunc
	closing atomic.Bool
	running atomic.Int64
	stopped stoppedProcesses
}

func newFileSystem(v *volume.Volume) *fileSystem {
	fs := &fileSystem{RawFileSystem: fuse.NewDefaultRawFileSystem(), v: v}
	fs.life, fs.cutOff = context.WithCancel(context.Background())
	return fs
}

func (fs *fileSystem) Init(server *fuse.Server) { fs.server = server }

func (fs *fileSystem) String() string { return "shoal" }

// call runs one request.
func (fs *fileSystem) call(by caller, work func(context.Context) error) fuse.Status {
	fs.running.Add(1)
	defer fs.running.Add(-1)
	if fs.closing.Load() {
		return fuse.Status(syscall.ENOTCONN)
	}
	ctx, cancel := context.WithCancel(fs.life)
	defer cancel()
	timer := time.AfterFunc(interruptAfter, func() {
		by.awaitStop(ctx, &fs.stopped)
		cancel()
	})
	defer timer.Stop()
	errno := fs.v.Errno(work(ctx))
	if errno == syscall.EINTR && fs.life.Err() != nil {
		errno = syscall.ENOTCONN
	} else if errno == syscall.ESTALE {
		fs.v.Refused(by.thread)
	}
	return fuse.Status(errno)
}

// shutDown refuses new requests, and after a grace ends those that still run. So every
// write that was answered is in the volume's buffers.
func (fs *fileSystem) shutDown(ctx context.Context, grace time.Duration) {
	fs.closing.Store(true)
	defer time.AfterFunc(grace, fs.cutOff).Stop()
	for fs.running.Load() > 0 && sleep.For(ctx, 5*time.Millisecond) == nil {
	}
	fs.cutOff()
}

// table numbers what is open.
type table[T any] struct {
	mu    sync.RWMutex
	last  uint64
	items map[uint64]T
}

func (t *table[T]) add(item T) uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.items == nil {
		t.items = map[uint64]T{}
	}
	t.last++
	t.items[t.last] = item
	return t.last
}

func (t *table[T]) get(fh uint64) T {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.items[fh]
}

func (t *table[T]) remove(fh uint64) T {
	t.mu.Lock()
	defer t.mu.Unlock()
	item := t.items[fh]
	delete(t.items, fh)
	return item
}
