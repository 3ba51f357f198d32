// Package meta keeps a file system's tree in the omap of one object. Every change is
// one op, guarded on the keys that it was planned from, so mounts need no server to
// agree, and a crash leaves nothing to replay.
//
// Calls wait for the cluster until their context ends. What POSIX refuses comes back
// as a syscall.Errno.
package meta

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"log/slog"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-storage/shoal/internal/formats"
	"github.com/shoal-storage/shoal/internal/namespaces"
	"github.com/shoal-storage/shoal/librados"
)

// ErrNoFileSystem means that the pool has never been mounted for writing.
var ErrNoFileSystem = errors.New("the pool has no file system")

// Options are what a Store needs beyond a pool.
type Options struct {
	// Observe hears of every inode that an operation has read or written, as it was at
	// some time after since. A nil one is gone. Reports may come out of order.
	Observe func(ino Ino, inode *Inode, since time.Time)
	// Sending hears of each op on the tree or on data, beats aside. An error stops the op.
	// It is how tests count round trips, and fail or hold up any one of them.
	Sending func(ctx context.Context, object string, write bool) error
	Logger  *slog.Logger

	touching func(ctx context.Context, beat bool) error // Sending for beats, and for tries to reach the tree.
}

// Store is the tree in one namespace of a pool. It is safe for concurrent use.
type Store struct {
	opts  Options
	pool  *librados.Pool
	talk  atomic.Pointer[librados.Pool] // For a member's questions and answers, which must not wait behind data.
	hints hints

	member     atomic.Pointer[Member]
	membership membership
	commits    atomic.Uint64

	numbers struct {
		sync.Mutex
		next, end Ino
	}
}

// Open asks nothing of the cluster. The Store can read, and after Join also write.
func Open(p *librados.Pool, opts Options) (*Store, error) {
	p, err := p.With(librados.InNamespace(namespaces.Annex(namespaces.Files, p.Namespace())))
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	if opts.Sending == nil {
		opts.Sending = func(context.Context, string, bool) error { return nil }
	}
	if opts.touching == nil {
		opts.touching = func(context.Context, bool) error { return nil }
	}
	return &Store{opts: opts, pool: p}, err
}

// Pool reaches the file system's objects, outside any session.
func (s *Store) Pool() *librados.Pool { return s.pool }

// Commits counts the changes that this Store has made.
func (s *Store) Commits() uint64 { return s.commits.Load() }

// Check gives ErrNoFileSystem, or an error if the format is not this program's.
func (s *Store) Check(ctx context.Context) error {
	values, err := s.get(ctx, formatKey)
	switch format, ok := values[formatKey]; {
	case err != nil:
		return err
	case !ok:
		return ErrNoFileSystem
	case string(format) != strconv.Itoa(formats.Files):
		return fmt.Errorf("the file system has format %q, and this version of Shoal reads %d", format, formats.Files)
	}
	return nil
}

// Format makes an empty file system, unless there is one.
func (s *Store) Format(ctx context.Context, uid, gid uint32) error {
	if err := s.Check(ctx); !errors.Is(err, ErrNoFileSystem) {
		return err
	}
	at := time.Now()
	root := Inode{Version: 1, Mode: TypeDir | 0o755, UID: uid, GID: gid, Nlink: 2, Atime: at, Mtime: at, Ctime: at}
	_, err := s.pool.Do(ctx, treeObject, librados.IfAbsent(),
		librados.SetOmap(formatKey, strconv.AppendInt(nil, formats.Files, 10)),
		librados.SetOmap(nextKey, encodeNumber(Root+1)),
		librados.SetOmap(Root.in(inodeKeys), root.encode()),
		librados.SetOmap(Root.in(parentKeys), encodeNumber(Root)))
	if errors.Is(err, librados.ErrGuard) {
		if err = s.Check(ctx); errors.Is(err, ErrNoFileSystem) {
			return damaged("format", err)
		}
	}
	return err
}

// get reads keys at one moment. Those that are absent are left out.
func (s *Store) get(ctx context.Context, keys ...string) (values map[string][]byte, err error) {
	err = s.query(ctx, librados.ReadOmapKeys(&values, keys...))
	return values, err
}

func (s *Store) page(ctx context.Context, from, to string, limit int) (page librados.Page, err error) {
	err = s.query(ctx, librados.ReadOmapRange(&page, from, to, limit))
	return page, err
}

func (s *Store) query(ctx context.Context, q librados.Query) error {
	if err := s.opts.Sending(ctx, treeObject, false); err != nil {
		return err
	}
	_, err := s.pool.Read(ctx, treeObject, q)
	return explain(err)
}

// change sends a write through p, which is the Store's pool or a member's.
func (s *Store) change(ctx context.Context, p *librados.Pool, object string, steps ...librados.WriteOption) error {
	if err := s.opts.Sending(ctx, object, true); err != nil {
		return err
	}
	_, err := p.Do(ctx, object, steps...)
	return err
}

// explain keeps a tree that is gone from passing for an absent file.
func explain(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return ErrNoFileSystem
	}
	return err
}

// scan yields the keys from one up to another, a page at a time.
func (s *Store) scan(ctx context.Context, from, to string) iter.Seq2[librados.Entry, error] {
	return func(yield func(librados.Entry, error) bool) {
		for more := true; more && from < to; {
			page, err := s.page(ctx, from, to, 1024)
			if err != nil {
				yield(librados.Entry{}, err)
				return
			}
			for _, e := range page.Entries {
				if !yield(e, nil) {
					return
				}
				from = e.Key + "\x00"
			}
			more = page.More
		}
	}
}

func damaged(what string, err error) error {
	return fmt.Errorf("the file system's %s is damaged, so run `shoal fs fsck`: %w", what, err)
}
