package mount

import (
	"context"
	"strings"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/shoal-storage/shoal/internal/fs/meta"
	"github.com/shoal-storage/shoal/internal/fs/volume"
)

const (
	blockSize = 4096
	// ioSize is what stdio and cp take as a hint for their buffers.
	ioSize = 128 << 10
)

func fillAttr(out *fuse.Attr, a volume.Attr) {
	*out = fuse.Attr{
		Ino: uint64(a.Ino), Size: uint64(a.Size), Blocks: uint64(a.Used+blockSize-1) / blockSize * (blockSize / 512),
		Mode: a.Mode, Nlink: a.Nlink, Owner: fuse.Owner{Uid: a.UID, Gid: a.GID}, Rdev: a.Rdev, Blksize: ioSize,
	}
	if out.SetTimes(&a.Atime, &a.Mtime, &a.Ctime); a.IsDir() {
		out.Size = blockSize
	}
}

func (fs *fileSystem) attr(by caller, out *fuse.AttrOut, work func(context.Context) (volume.Attr, error)) fuse.Status {
	return fs.call(by, func(ctx context.Context) error {
		a, err := work(ctx)
		if err == nil {
			out.SetTimeout(a.Valid)
			fillAttr(&out.Attr, a)
		}
		return err
	})
}

func (fs *fileSystem) GetAttr(interrupt <-chan struct{}, in *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	return fs.attr(caller{in.Pid, interrupt}, out, func(ctx context.Context) (volume.Attr, error) { return fs.v.GetAttr(ctx, meta.Ino(in.NodeId)) })
}

func given[T any](value T, ok bool) *T {
	if !ok {
		return nil
	}
	return &value
}

func (fs *fileSystem) SetAttr(interrupt <-chan struct{}, in *fuse.SetAttrIn, out *fuse.AttrOut) fuse.Status {
	size, resize := in.GetSize()
	c := volume.Change{
		Mode: given(in.GetMode()), UID: given(in.GetUID()), GID: given(in.GetGID()),
		Size: given(int64(size), resize), Atime: given(in.GetATime()), Mtime: given(in.GetMTime()), Thread: in.Pid,
	}
	return fs.attr(caller{in.Pid, interrupt}, out, func(ctx context.Context) (volume.Attr, error) { return fs.v.SetAttr(ctx, meta.Ino(in.NodeId), c) })
}

// sized answers a request that may only ask how large the answer is.
func (fs *fileSystem) sized(by caller, dest []byte, work func(context.Context) ([]byte, error)) (size uint32, status fuse.Status) {
	status = fs.call(by, func(ctx context.Context) error {
		value, err := work(ctx)
		if size = uint32(len(value)); err == nil && copy(dest, value) < len(value) {
			return syscall.ERANGE
		}
		return err
	})
	return size, status
}

func (fs *fileSystem) GetXAttr(interrupt <-chan struct{}, in *fuse.InHeader, name string, dest []byte) (uint32, fuse.Status) {
	return fs.sized(caller{in.Pid, interrupt}, dest, func(ctx context.Context) ([]byte, error) { return fs.v.Xattr(ctx, meta.Ino(in.NodeId), name) })
}

func (fs *fileSystem) ListXAttr(interrupt <-chan struct{}, in *fuse.InHeader, dest []byte) (uint32, fuse.Status) {
	return fs.sized(caller{in.Pid, interrupt}, dest, func(ctx context.Context) (list []byte, err error) {
		names, err := fs.v.Xattrs(ctx, meta.Ino(in.NodeId))
		for _, name := range names {
			if in.Uid == 0 || !strings.HasPrefix(name, "trusted.") {
				list = append(append(list, name...), 0)
			}
		}
		return list, err
	})
}

var xattrModes = map[uint32]meta.XattrMode{0: meta.XattrAny, unix.XATTR_CREATE: meta.XattrCreate, unix.XATTR_REPLACE: meta.XattrReplace}

func (fs *fileSystem) SetXAttr(interrupt <-chan struct{}, in *fuse.SetXAttrIn, name string, value []byte) fuse.Status {
	return fs.call(caller{in.Pid, interrupt}, func(ctx context.Context) error {
		mode, ok := xattrModes[in.Flags]
		if !ok {
			return syscall.EINVAL
		}
		return fs.v.SetXattr(ctx, meta.Ino(in.NodeId), name, value, mode)
	})
}

func (fs *fileSystem) RemoveXAttr(interrupt <-chan struct{}, in *fuse.InHeader, name string) fuse.Status {
	return fs.call(caller{in.Pid, interrupt}, func(ctx context.Context) error { return fs.v.RemoveXattr(ctx, meta.Ino(in.NodeId), name) })
}

func (fs *fileSystem) StatFs(interrupt <-chan struct{}, in *fuse.InHeader, out *fuse.StatfsOut) fuse.Status {
	return fs.call(caller{in.Pid, interrupt}, func(ctx context.Context) error {
		space, err := fs.v.Space(ctx)
		free := uint64(space.Free / blockSize)
		// Inodes have no limit of their own, and each takes less than a block.
		*out = fuse.StatfsOut{
			Bsize: blockSize, Frsize: blockSize, NameLen: meta.MaxName,
			Blocks: uint64(space.Used+blockSize-1)/blockSize + free, Bfree: free, Bavail: free,
			Files: uint64(space.Objects) + free, Ffree: free,
		}
		return err
	})
}
