package mount

import (
	"context"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/shoal-storage/shoal/internal/fs/meta"
	"github.com/shoal-storage/shoal/internal/fs/volume"
)

func fillEntry(out *fuse.EntryOut, a volume.Attr) {
	out.NodeId = uint64(a.Ino)
	out.SetEntryTimeout(a.Valid)
	out.SetAttrTimeout(a.Valid)
	fillAttr(&out.Attr, a)
}

func (fs *fileSystem) entry(by caller, out *fuse.EntryOut, work func(context.Context) (volume.Attr, error)) fuse.Status {
	return fs.call(by, func(ctx context.Context) error {
		a, err := work(ctx)
		if err == nil {
			fillEntry(out, a)
		}
		return err
	})
}

func (fs *fileSystem) Lookup(interrupt <-chan struct{}, in *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	return fs.entry(caller{in.Pid, interrupt}, out, func(ctx context.Context) (volume.Attr, error) {
		return fs.v.Lookup(ctx, in.Pid, meta.Ino(in.NodeId), name)
	})
}

func (fs *fileSystem) Forget(node, lookups uint64) { fs.v.Forget(meta.Ino(node), lookups) }

func (fs *fileSystem) make(interrupt <-chan struct{}, in *fuse.InHeader, name string, spec meta.New, out *fuse.EntryOut) fuse.Status {
	spec.UID, spec.GID = in.Uid, in.Gid
	return fs.entry(caller{in.Pid, interrupt}, out, func(ctx context.Context) (volume.Attr, error) {
		return fs.v.Make(ctx, meta.Ino(in.NodeId), name, spec)
	})
}

func (fs *fileSystem) Mknod(interrupt <-chan struct{}, in *fuse.MknodIn, name string, out *fuse.EntryOut) fuse.Status {
	return fs.make(interrupt, &in.InHeader, name, meta.New{Mode: in.Mode, Rdev: in.Rdev}, out)
}

func (fs *fileSystem) Mkdir(interrupt <-chan struct{}, in *fuse.MkdirIn, name string, out *fuse.EntryOut) fuse.Status {
	return fs.make(interrupt, &in.InHeader, name, meta.New{Mode: in.Mode&^meta.TypeMask | meta.TypeDir}, out)
}

func (fs *fileSystem) Symlink(interrupt <-chan struct{}, in *fuse.InHeader, target, name string, out *fuse.EntryOut) fuse.Status {
	return fs.make(interrupt, in, name, meta.New{Mode: meta.TypeSymlink | 0o777, Target: target}, out)
}

func (fs *fileSystem) Readlink(interrupt <-chan struct{}, in *fuse.InHeader) (target []byte, status fuse.Status) {
	status = fs.call(caller{in.Pid, interrupt}, func(ctx context.Context) (err error) {
		target, err = fs.v.Readlink(ctx, meta.Ino(in.NodeId))
		return err
	})
	return target, status
}

func (fs *fileSystem) Link(interrupt <-chan struct{}, in *fuse.LinkIn, name string, out *fuse.EntryOut) fuse.Status {
	return fs.entry(caller{in.Pid, interrupt}, out, func(ctx context.Context) (volume.Attr, error) {
		return fs.v.Link(ctx, meta.Ino(in.Oldnodeid), meta.Ino(in.NodeId), name)
	})
}

func (fs *fileSystem) Unlink(interrupt <-chan struct{}, in *fuse.InHeader, name string) fuse.Status {
	return fs.call(caller{in.Pid, interrupt}, func(ctx context.Context) error { return fs.v.Remove(ctx, meta.Ino(in.NodeId), name, false) })
}

func (fs *fileSystem) Rmdir(interrupt <-chan struct{}, in *fuse.InHeader, name string) fuse.Status {
	return fs.call(caller{in.Pid, interrupt}, func(ctx context.Context) error { return fs.v.Remove(ctx, meta.Ino(in.NodeId), name, true) })
}

var renameModes = map[uint32]meta.RenameMode{0: meta.Replace, unix.RENAME_NOREPLACE: meta.NoReplace, unix.RENAME_EXCHANGE: meta.Exchange}

func (fs *fileSystem) Rename(interrupt <-chan struct{}, in *fuse.RenameIn, from, to string) fuse.Status {
	return fs.call(caller{in.Pid, interrupt}, func(ctx context.Context) error {
		mode, ok := renameModes[in.Flags]
		if !ok {
			return syscall.EINVAL
		}
		return fs.v.Rename(ctx, meta.Ino(in.NodeId), from, meta.Ino(in.Newdir), to, mode)
	})
}

func (fs *fileSystem) OpenDir(interrupt <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	return fs.call(caller{in.Pid, interrupt}, func(ctx context.Context) error {
		d, err := fs.v.OpenDir(ctx, meta.Ino(in.NodeId))
		if err == nil {
			out.Fh = fs.dirs.add(d)
		}
		return err
	})
}

func dirEntry(e volume.DirEntry) fuse.DirEntry {
	return fuse.DirEntry{Mode: e.Type, Name: e.Name, Ino: uint64(e.Ino), Off: e.Next}
}

func (fs *fileSystem) ReadDir(interrupt <-chan struct{}, in *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	return fs.call(caller{in.Pid, interrupt}, func(ctx context.Context) error {
		return fs.dirs.get(in.Fh).Read(ctx, in.Offset, func(e volume.DirEntry) bool { return out.AddDirEntry(dirEntry(e)) }, nil)
	})
}

func (fs *fileSystem) ReadDirPlus(interrupt <-chan struct{}, in *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	return fs.call(caller{in.Pid, interrupt}, func(ctx context.Context) error {
		var last *fuse.EntryOut
		add := func(e volume.DirEntry) bool {
			last = out.AddDirLookupEntry(dirEntry(e))
			return last != nil
		}
		return fs.dirs.get(in.Fh).Read(ctx, in.Offset, add, func(a volume.Attr) { fillEntry(last, a) })
	})
}

func (fs *fileSystem) ReleaseDir(in *fuse.ReleaseIn) { fs.dirs.remove(in.Fh) }

// FsyncDir has nothing to do, since a change of a name is durable when it returns.
func (fs *fileSystem) FsyncDir(<-chan struct{}, *fuse.FsyncIn) fuse.Status { return fuse.OK }
