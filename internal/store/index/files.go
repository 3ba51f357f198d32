package index

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	// maxTable is about the most that a compaction writes between two looks at the free space.
	maxTable = 4 << 20
	// compactionRoom is the free space below which compactions yield to checkpoints.
	compactionRoom = 4 * maxTable
	starvedPause   = time.Second
)

var errStarved = errors.New("a compaction is put off until its file system has more room")

// guardedFS is the file system as Pebble sees it. It keeps compactions from
// filling the last space, and fences off a Pebble that could not be closed, so
// that the same process can use the folder again.
type guardedFS struct {
	vfs.FS
	starved atomic.Bool // The last compaction was refused room.
	closing chan struct{}
	logger  logger

	mu     sync.RWMutex
	fenced bool
	unlock func() error
}

func (g *guardedFS) Unwrap() vfs.FS { return g.FS }

func (g *guardedFS) unlessFenced(change func() error) error {
	g.mu.RLock()
	defer g.mu.RUnlock()
	if g.fenced {
		return errClosed
	}
	return change()
}

func (g *guardedFS) Create(name string, category vfs.DiskWriteCategory) (f vfs.File, err error) {
	if category == "pebble-compaction" && !g.roomToCompact(g.PathDir(name)) {
		return nil, errStarved
	}
	err = g.unlessFenced(func() error {
		f, err = g.FS.Create(name, category)
		return err
	})
	return f, err
}

// roomToCompact pauses before it says no, since Pebble tries again at once.
func (g *guardedFS) roomToCompact(dir string) bool {
	usage, err := g.GetDiskUsage(dir)
	starved := err == nil && usage.TotalBytes > 0 && usage.AvailBytes < compactionRoom
	if g.starved.Store(starved); starved {
		select {
		case <-time.After(starvedPause):
		case <-g.closing:
		}
	}
	return !starved
}

func (g *guardedFS) Remove(name string) error {
	return g.unlessFenced(func() error { return g.FS.Remove(name) })
}

func (g *guardedFS) Rename(from, to string) error {
	return g.unlessFenced(func() error { return g.FS.Rename(from, to) })
}

func (g *guardedFS) OpenDir(name string) (vfs.File, error) {
	f, err := g.FS.OpenDir(name)
	if err != nil {
		return nil, err
	}
	return folder{f, g.logger}, nil
}

// folder makes a failed Sync fatal to the index. Told of it, Pebble would panic
// on a goroutine of its own.
type folder struct {
	vfs.File
	logger logger
}

func (f folder) Sync() error {
	if err := f.File.Sync(); err != nil {
		f.logger.Fatalf("%v", err)
	}
	return nil
}

// Lock keeps the lock for fence to release.
func (g *guardedFS) Lock(name string) (io.Closer, error) {
	lock, err := g.FS.Lock(name)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errLocked, err)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.unlock = sync.OnceValue(lock.Close)
	return io.NopCloser(nil), nil
}

func (g *guardedFS) fence() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.fenced = true; g.unlock == nil {
		return nil
	}
	return g.unlock()
}

const manifestMarker = "marker.manifest."

var ownFile = regexp.MustCompile(`^(\d+\.(sst|blob|log)|(MANIFEST|OPTIONS)-\d+|marker\..+|temporary\.\d+\.dbtmp)$`)

// Remove durably deletes the closed index in dir, and leaves other files alone.
// The markers that name the manifest go first: without one there is no index.
func Remove(files vfs.FS, dir string) error {
	names, err := files.List(dir)
	if err != nil {
		return err
	}
	slices.Sort(names) // So the marker that counts outlasts those that it replaced.
	isMarker := func(name string) bool { return strings.HasPrefix(name, manifestMarker) }
	for _, doomed := range []func(string) bool{isMarker, ownFile.MatchString} {
		for _, name := range names {
			if !doomed(name) {
				continue
			}
			if err := files.Remove(files.PathJoin(dir, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
		f, err := files.OpenDir(dir)
		if err != nil {
			return err
		}
		if err := errors.Join(f.Sync(), f.Close()); err != nil {
			return err
		}
	}
	return nil
}
