package mount

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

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
	m := &Mount{fs: newFileSystem(v), done: make(chan struct{})}
	config := &fuse.MountOptions{
		FsName: p.Name(), Name: "shoal", AllowOther: opts.AllowOther,
		MaxWrite: maxRequest, MaxBackground: 64, MaxInflightRequestBytes: 256 << 20,
		EnableLocks: v.Member(), EnableSymlinkCaching: true, DisableSplice: true,
		// With it the kernel drops all of a file's pages at each new mtime, this mount's own included.
		DisabledCapabilities: fuse.CAP_AUTO_INVAL_DATA,
		// To go on would be to trust half-changed state. Other mounts take over from a dead one.
		PanicHandler: func(cause any) fuse.Status { panic(cause) },
	}
	setFlags(config, opts)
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
	// It is mounted already. WaitMount would open a file in it, which needs the right to
	// enter, and leaves a process that is killed meanwhile waiting for itself.
	return m, nil
}

// setFlags has root mount by itself, and anyone else through fusermount. That takes all
// flags by name, where the kernel wants some as bits.
func setFlags(config *fuse.MountOptions, opts Options) {
	config.Options = append([]string{"default_permissions"}, opts.Flags...)
	config.DirectMountFlags = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOATIME
	if opts.ReadOnly {
		config.Options = append(config.Options, "ro")
		config.DirectMountFlags |= unix.MS_RDONLY
	}
	if config.DirectMountStrict = os.Geteuid() == 0; !config.DirectMountStrict {
		config.Options = append(config.Options, "noatime")
	}
}

// Done is closed once the kernel has let go, whoever unmounted.
func (m *Mount) Done() <-chan struct{} { return m.done }

// Close writes what is buffered, and leaves the other mounts. If it is still mounted,
// every later call on it fails. An error means that some writes may be lost.
func (m *Mount) Close(ctx context.Context) error {
	m.fs.shutDown(ctx, time.Second)
	return m.fs.v.Close(ctx)
}
