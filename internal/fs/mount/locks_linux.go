package mount

import (
	"context"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/shoal-storage/shoal/internal/fs/meta"
)

func lockOf(in *fuse.LkIn) meta.Lock {
	l := meta.Lock{
		Owner: meta.LockOwner{ID: in.Owner, Flock: in.LkFlags&fuse.FUSE_LK_FLOCK != 0},
		PID:   in.Lk.Pid, First: min(in.Lk.Start, meta.ToEnd), Last: min(in.Lk.End, meta.ToEnd),
	}
	switch in.Lk.Typ {
	case syscall.F_RDLCK:
		l.Type = meta.Shared
	case syscall.F_WRLCK:
		l.Type = meta.Exclusive
	}
	return l
}

func (fs *fileSystem) GetLk(interrupt <-chan struct{}, in *fuse.LkIn, out *fuse.LkOut) fuse.Status {
	return fs.call(caller{in.Pid, interrupt}, func(ctx context.Context) error {
		rival, err := fs.files.get(in.Fh).TestLock(ctx, lockOf(in))
		out.Lk = fuse.FileLock{Typ: syscall.F_UNLCK}
		if rival != nil {
			out.Lk = fuse.FileLock{Start: rival.First, End: rival.Last, Typ: syscall.F_RDLCK, Pid: rival.PID}
			if rival.Type == meta.Exclusive {
				out.Lk.Typ = syscall.F_WRLCK
			}
		}
		return err
	})
}

func (fs *fileSystem) SetLk(interrupt <-chan struct{}, in *fuse.LkIn) fuse.Status {
	return fs.call(caller{in.Pid, interrupt}, func(ctx context.Context) error { return fs.files.get(in.Fh).Lock(ctx, lockOf(in), nil) })
}

func (fs *fileSystem) SetLkw(interrupt <-chan struct{}, in *fuse.LkIn) fuse.Status {
	return fs.call(caller{in.Pid, interrupt}, func(ctx context.Context) error { return fs.files.get(in.Fh).Lock(ctx, lockOf(in), interrupt) })
}
