package mount

import (
	"cmp"
	"context"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/shoal-storage/shoal/internal/fs/meta"
)

func writes(flags uint32) bool { return flags&syscall.O_ACCMODE != syscall.O_RDONLY }

func (fs *fileSystem) Open(interrupt <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	return fs.call(caller{in.Pid, interrupt}, func(ctx context.Context) error {
		h, err := fs.v.OpenFile(ctx, in.Pid, meta.Ino(in.NodeId), writes(in.Flags))
		if err == nil {
			fs.open(h, in.Flags, out)
		}
		return err
	})
}

func (fs *fileSystem) Create(interrupt <-chan struct{}, in *fuse.CreateIn, name string, out *fuse.CreateOut) fuse.Status {
	return fs.call(caller{in.Pid, interrupt}, func(ctx context.Context) error {
		spec := meta.New{Mode: in.Mode, UID: in.Uid, GID: in.Gid, Nameless: name == ""}
		a, h, err := fs.v.Create(ctx, meta.Ino(in.NodeId), name, spec, writes(in.Flags), in.Flags&syscall.O_EXCL != 0)
		if err == nil {
			fillEntry(&out.EntryOut, a)
			fs.open(h, in.Flags, &out.OpenOut)
		}
		return err
	})
}

func (fs *fileSystem) Tmpfile(interrupt <-chan struct{}, in *fuse.CreateIn, out *fuse.CreateOut) fuse.Status {
	return fs.Create(interrupt, in, "", out)
}

func (fs *fileSystem) Read(interrupt <-chan struct{}, in *fuse.ReadIn, buf []byte) (fuse.ReadResult, fuse.Status) {
	var n int
	status := fs.call(caller{in.Pid, interrupt}, func(ctx context.Context) (err error) {
		n, err = fs.files.get(in.Fh).Read(ctx, buf[:min(len(buf), int(in.Size))], int64(in.Offset))
		return err
	})
	if !status.Ok() { // Given a result, go-fuse drops the status, and the kernel sees the end of the file.
		return nil, status
	}
	return fuse.ReadResultData(buf[:n]), fuse.OK
}

func (fs *fileSystem) Write(interrupt <-chan struct{}, in *fuse.WriteIn, data []byte) (uint32, fuse.Status) {
	var n int
	status := fs.call(caller{in.Pid, interrupt}, func(ctx context.Context) (err error) {
		appending := in.Flags&syscall.O_APPEND != 0 && in.WriteFlags&fuse.WRITE_CACHE == 0
		if f := fs.files.get(in.Fh); f.direct && in.WriteFlags&fuse.WRITE_CACHE == 0 {
			n, err = fs.writeDirect(ctx, f, in, data, appending)
		} else {
			n, err = f.Write(ctx, data, int64(in.Offset), appending)
		}
		return err
	})
	return uint32(n), status
}

func (fs *fileSystem) Flush(interrupt <-chan struct{}, in *fuse.FlushIn) fuse.Status {
	return fs.call(caller{in.Pid, interrupt}, func(ctx context.Context) error {
		h := fs.files.get(in.Fh)
		return cmp.Or(h.Flush(ctx), h.DropLocks(ctx, in.LockOwner))
	})
}

func (fs *fileSystem) Fsync(interrupt <-chan struct{}, in *fuse.FsyncIn) fuse.Status {
	return fs.call(caller{in.Pid, interrupt}, func(ctx context.Context) error { return fs.files.get(in.Fh).Sync(ctx) })
}

func (fs *fileSystem) Release(_ <-chan struct{}, in *fuse.ReleaseIn) {
	fs.call(caller{}, func(context.Context) error {
		fs.files.remove(in.Fh).Release()
		return nil
	})
}

func (fs *fileSystem) Fallocate(interrupt <-chan struct{}, in *fuse.FallocateIn) fuse.Status {
	const zeroing = unix.FALLOC_FL_PUNCH_HOLE | unix.FALLOC_FL_ZERO_RANGE
	return fs.call(caller{in.Pid, interrupt}, func(ctx context.Context) error {
		if in.Mode&^(zeroing|unix.FALLOC_FL_KEEP_SIZE) != 0 {
			return syscall.EOPNOTSUPP
		}
		return fs.files.get(in.Fh).Allocate(ctx, int64(in.Offset), int64(in.Length), in.Mode&zeroing != 0, in.Mode&unix.FALLOC_FL_KEEP_SIZE != 0)
	})
}

func (fs *fileSystem) Lseek(interrupt <-chan struct{}, in *fuse.LseekIn, out *fuse.LseekOut) fuse.Status {
	return fs.call(caller{in.Pid, interrupt}, func(ctx context.Context) error {
		off, err := fs.files.get(in.Fh).Next(ctx, int64(in.Offset), in.Whence == unix.SEEK_DATA)
		out.Offset = uint64(off)
		return err
	})
}
