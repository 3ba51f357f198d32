package volume

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/shoal-storage/shoal/internal/fs/meta"
)

// Lookup finds a name, and always asks the cluster. thread is the caller's.
func (v *Volume) Lookup(ctx context.Context, thread uint32, dir meta.Ino, name string) (a Attr, err error) {
	err = v.along(func(path []meta.Link) error {
		start := time.Now()
		ino, inode, err := v.store.Lookup(ctx, dir, name, path)
		if err == nil {
			a = v.name(meta.Link{Dir: dir, Name: name, Ino: ino}, inode, start)
		}
		return err
	}, dir)
	if v.lookedUp(thread, a); err != nil {
		v.isRetry(thread) // That was the end of it.
	}
	return a, err
}

// Make makes a file of any type.
func (v *Volume) Make(ctx context.Context, dir meta.Ino, name string, spec meta.New) (Attr, error) {
	return v.make(ctx, dir, name, spec, func(meta.Ino) {})
}

func (v *Volume) make(ctx context.Context, dir meta.Ino, name string, spec meta.New, reserved func(meta.Ino)) (a Attr, err error) {
	if err := v.writable(); err != nil {
		return a, err
	}
	err = v.along(func(path []meta.Link) error {
		return v.makingRoom(ctx, func() error {
			start := time.Now()
			ino, inode, err := v.store.Make(ctx, dir, name, spec, path, reserved)
			if err == nil {
				a = v.name(meta.Link{Dir: dir, Name: name, Ino: ino}, inode, start)
			}
			return err
		})
	}, dir)
	return a, err
}

// Link gives a file one more name.
func (v *Volume) Link(ctx context.Context, ino, dir meta.Ino, name string) (a Attr, err error) {
	if err := v.writable(); err != nil {
		return a, err
	}
	n := v.hold(ino)
	defer v.Forget(ino, 1)
	v.mu.Lock()
	adopt := n.nameless
	v.mu.Unlock()
	err = v.along(func(path []meta.Link) error {
		start := time.Now()
		inode, err := v.store.AddLink(ctx, ino, dir, name, adopt, path)
		if err == nil {
			a = v.name(meta.Link{Dir: dir, Name: name, Ino: ino}, inode, start)
		}
		return err
	}, dir, ino)
	return a, err
}

// Remove is rmdir if isDir, and otherwise unlink.
func (v *Volume) Remove(ctx context.Context, dir meta.Ino, name string, isDir bool) error {
	if err := v.writable(); err != nil {
		return err
	}
	return v.along(func(path []meta.Link) error {
		ino, err := v.store.Remove(ctx, dir, name, isDir, path)
		if err == nil {
			v.relink(meta.Link{Dir: dir, Name: name, Ino: ino}, 0, "")
		}
		return err
	}, dir)
}

// Rename moves a name.
func (v *Volume) Rename(ctx context.Context, fromDir meta.Ino, fromName string, toDir meta.Ino, toName string, mode meta.RenameMode) error {
	if err := v.writable(); err != nil {
		return err
	}
	return v.along(func(path []meta.Link) error {
		moved, other, err := v.store.Rename(ctx, fromDir, fromName, toDir, toName, mode, path)
		if err != nil || moved == other {
			return err
		}
		v.relink(meta.Link{Dir: fromDir, Name: fromName, Ino: moved}, toDir, toName)
		if displaced := (meta.Link{Dir: toDir, Name: toName, Ino: other}); mode == meta.Exchange {
			v.relink(displaced, fromDir, fromName)
		} else if other != 0 {
			v.relink(displaced, 0, "")
		}
		return nil
	}, fromDir, toDir)
}

// relink follows what the kernel does to its own cache when a name moves, or with a
// zero dir, goes.
func (v *Volume) relink(old meta.Link, dir meta.Ino, name string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if dir == 0 {
		v.kickCollector()
	}
	if n := v.nodes[old.Ino]; n != nil {
		if n.dropLink(old); dir == 0 {
			n.removed = true
		} else {
			n.addLink(meta.Link{Dir: dir, Name: name, Ino: old.Ino})
		}
	}
}

// Readlink returns a symlink's target.
func (v *Volume) Readlink(ctx context.Context, ino meta.Ino) ([]byte, error) {
	return v.store.Readlink(ctx, ino)
}

// staleIfTaken has the kernel look again at a name that it took for free, and open what is there.
func staleIfTaken(err error) error {
	if errors.Is(err, syscall.EEXIST) {
		return syscall.ESTALE
	}
	return err
}
