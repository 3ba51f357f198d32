package volume

import (
	"context"
	"errors"
	"strings"
	"syscall"
	"time"

	"github.com/shoal-storage/shoal/internal/fs/meta"
)

// Change is what SetAttr sets. Nil leaves a field alone.
type Change struct {
	Mode, UID, GID *uint32
	Size           *int64
	Atime, Mtime   *time.Time

	Thread uint32 // The caller's, or zero.
}

func (c Change) apply(n *meta.Inode, now time.Time) {
	if c.Mode != nil {
		n.Mode = n.Type() | *c.Mode&^meta.TypeMask
	}
	setIfGiven(&n.UID, c.UID)
	setIfGiven(&n.GID, c.GID)
	setIfGiven(&n.Atime, c.Atime)
	setIfGiven(&n.Mtime, c.Mtime)
	n.Ctime = now
}

func setIfGiven[T any](field, value *T) {
	if value != nil {
		*field = *value
	}
}

// SetAttr changes an inode, after this mount's writes to it. It works on a full cluster.
func (v *Volume) SetAttr(ctx context.Context, ino meta.Ino, c Change) (Attr, error) {
	if err := v.writable(); err != nil {
		return Attr{}, err
	}
	n := v.hold(ino)
	defer v.Forget(ino, 1)
	v.mu.Lock()
	unsaved := n.unsaved != nil
	v.mu.Unlock()
	var err error
	switch {
	case c.Size != nil:
		err = v.truncate(ctx, n, c)
	case unsaved:
		f := v.fileOf(n)
		err = f.do(ctx, false, func() error {
			if f.drain() == nil && f.grown != nil && f.commit(f.grown, false, c.apply) == nil {
				return nil
			}
			return v.store.Edit(v.life, ino, c.apply) // A lost write is for the writer to hear of.
		})
	default:
		if err = v.store.Edit(ctx, ino, c.apply); errors.Is(err, syscall.ESTALE) && v.editRemoved(ino, c.apply) {
			err = nil
		}
	}
	if err != nil {
		return Attr{}, err
	}
	return v.describe(n)
}

func (v *Volume) truncate(ctx context.Context, n *node, c Change) error {
	switch a, err := v.GetAttr(ctx, n.ino); {
	case err != nil:
		return err
	case a.IsDir():
		return syscall.EISDIR
	case a.Type() != meta.TypeFile, *c.Size < 0:
		return syscall.EINVAL
	case *c.Size > meta.MaxFileSize:
		return syscall.EFBIG
	}
	f := v.fileOf(n)
	v.mu.Lock() // The kernel sends O_TRUNC as a change of size, after the open.
	rewrites := c.Thread != 0 && *c.Size == 0 && c == Change{Size: c.Size, Thread: f.opener}
	v.mu.Unlock()
	err := f.do(ctx, true, func() error {
		if rewrites && f.emptyLater() {
			return nil
		}
		return f.resize(*c.Size, c.apply)
	})
	if err != nil { // It may still happen.
		v.mu.Lock()
		defer v.mu.Unlock()
		n.foreign = true
	}
	return err
}

// checkXattr refuses POSIX ACLs, which nothing would enforce, and with them all that the
// kernel would take for its own. Labels of SELinux are a mount option's business, and a
// refusal stops ls from asking for each file's.
func checkXattr(name string) error {
	space, _, _ := strings.Cut(name, ".")
	switch {
	case space != "user" && space != "trusted" && space != "security", name == "security.selinux", name == space:
		return syscall.EOPNOTSUPP
	case name == space+".":
		return syscall.EINVAL
	}
	return nil
}

// hasNoXattrs asks nobody. The kernel looks for security.capability before every write.
func (v *Volume) hasNoXattrs(ino meta.Ino, maxAge time.Duration) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	n := v.nodes[ino]
	return n != nil && n.inode != nil && n.inode.XattrNames == 0 && time.Since(n.fetched) < maxAge
}

// Xattr returns an xattr's value.
func (v *Volume) Xattr(ctx context.Context, ino meta.Ino, name string) ([]byte, error) {
	if err := checkXattr(name); err != nil {
		return nil, err
	}
	if name == capabilityXattr && v.hasNoXattrs(ino, 2*commitInterval) {
		return nil, syscall.ENODATA
	}
	switch a, err := v.GetAttr(ctx, ino); {
	case err != nil:
		return nil, err
	case a.XattrNames == 0:
		return nil, syscall.ENODATA
	}
	return v.store.Xattr(ctx, ino, name)
}

// Xattrs lists the names of an inode's xattrs.
func (v *Volume) Xattrs(ctx context.Context, ino meta.Ino) ([]string, error) {
	if a, err := v.GetAttr(ctx, ino); err != nil || a.XattrNames == 0 {
		return nil, err
	}
	return v.store.Xattrs(ctx, ino)
}

// SetXattr sets an xattr.
func (v *Volume) SetXattr(ctx context.Context, ino meta.Ino, name string, value []byte, mode meta.XattrMode) error {
	if err := v.writable(); err != nil {
		return err
	}
	if err := checkXattr(name); err != nil {
		return err
	}
	return v.store.SetXattr(ctx, ino, name, value, mode)
}

// RemoveXattr removes an xattr.
func (v *Volume) RemoveXattr(ctx context.Context, ino meta.Ino, name string) error {
	if err := v.writable(); err != nil {
		return err
	}
	if err := checkXattr(name); err != nil {
		return err
	}
	return v.store.RemoveXattr(ctx, ino, name)
}
