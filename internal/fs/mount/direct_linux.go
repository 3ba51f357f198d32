package mount

import (
	"context"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/shoal-storage/shoal/internal/fs/volume"
)

// openFile is a handle that the kernel has.
type openFile struct {
	*volume.Handle
	// direct has writes pass the kernel's pages by. To fill those would cost a large file a
	// third of its speed, and push out what programs read.
	direct bool
}

// open numbers a handle. The kernel keeps its pages, since the volume drops them when they are stale.
func (fs *fileSystem) open(h *volume.Handle, flags uint32, out *fuse.OpenOut) {
	f := openFile{h, flags&syscall.O_ACCMODE == syscall.O_WRONLY && h.Alone()}
	if out.Fh, out.OpenFlags = fs.files.add(f), fuse.FOPEN_KEEP_CACHE; f.direct {
		out.OpenFlags |= fuse.FOPEN_DIRECT_IO
	}
}

// writeDirect adds to a write all that the kernel does only for those that pass through its pages.
func (fs *fileSystem) writeDirect(ctx context.Context, f openFile, in *fuse.WriteIn, data []byte, appending bool) (int, error) {
	if err := f.DropPrivileges(ctx, in.WriteFlags&fuse.WRITE_KILL_SUIDGID != 0); err != nil {
		return 0, err
	}
	dropPages := func() {
		length := int64(len(data))
		if appending { // It may land further on.
			length = 0
		}
		fs.server.InodeNotify(in.NodeId, int64(in.Offset), length) // It fails only for an inode that the kernel has dropped.
	}
	if !f.Alone() {
		dropPages() // What an mmap has changed must be written first.
	}
	n, err := f.Write(ctx, data, int64(in.Offset), appending)
	if dropPages(); err == nil && in.Flags&syscall.O_DSYNC != 0 {
		err = f.Sync(ctx)
	}
	return n, err
}
