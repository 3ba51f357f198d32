package mount

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/shoal-storage/shoal/internal/fs/meta"
	"github.com/shoal-storage/shoal/internal/fs/volume"
	"github.com/shoal-storage/shoal/librados"
)

const maxRequest = 1 << 20

// Options say how to mount.
type Options struct {
	volume.Options
	AllowOther bool     // Users other than the mounting one may enter, as far as the modes let them.
	Flags      []string // For the kernel, such as "noexec", "suid" and "dev".
}

// Mount is a mounted file system.
type Mount struct {
	server *fuse.Server
	fs     *fileSystem
	done   chan struct{}
}

// Start mounts the file system of p's namespace at opts.Where. ctx covers only this call.
func Start(ctx context.Context, p *librados.Pool, opts Options) (*Mount, error) {
	var kernel atomic.Pointer[fuse.Server]
	opts.Invalidate = func(ino meta.Ino, data bool) {
		if server, from := kernel.Load(), int64(-1); server != nil {
			if data {
				from = 0
			}
			server.InodeNotify(uint64(ino), from, 0) // It fails only for an inode that the kernel has dropped.
		}
	}
	v, err := volume.Open(ctx, p, opts.Options)
	if err != nil {
		return nil, err
	}
	flags := append([]string{"default_permissions", "noatime"}, opts.Flags...)
	if opts.ReadOnly {
		flags = append(flags, "ro")
	}
	m := &Mount{fs: newFileSystem(v), done: make(chan struct{})}
	config := &fuse.MountOptions{
		FsName: p.Name(), Name: "shoal", Options: flags, AllowOther: opts.AllowOther, DirectMount: true,
		MaxWrite: maxRequest, MaxBackground: 64, MaxInflightRequestBytes: 256 << 20,
		EnableLocks: v.Member(), EnableSymlinkCaching: true, DisableSplice: true,
	}
	if opts.Logger != nil {
		config.Logger = slog.NewLogLogger(opts.Logger.Handler(), slog.LevelWarn)
	}
	if m.server, err = fuse.NewServer(m.fs, opts.Where, config); err != nil {
		return nil, errors.Join(err, v.Close(ctx))
	}
	kernel.Store(m.server)
	go func() {
		defer close(m.done)
		m.server.Serve()
	}()
	if err := m.server.WaitMount(); err != nil {
		return nil, errors.Join(err, m.server.Unmount(), v.Close(ctx))
	}
	return m, nil
}

// Done is closed once the kernel has let go, whoever unmounted.
func (m *Mount) Done() <-chan struct{} { return m.done }

// Unmount fails while the file system is in use.
func (m *Mount) Unmount() error { return m.server.Unmount() }

// Close writes what is buffered, and leaves the other mounts. If it is still mounted,
// every later call on it fails. An error means that some writes may be lost.
func (m *Mount) Close(ctx context.Context) error {
	m.fs.shutDown(ctx, time.Second)
	return m.fs.v.Close(ctx)
}
