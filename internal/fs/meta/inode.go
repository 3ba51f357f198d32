package meta

import (
	"time"

	"github.com/shoal-storage/shoal/internal/codec"
)

// The types in a mode, as Linux numbers them.
const (
	TypeMask    = 0o170000
	TypeSocket  = 0o140000
	TypeSymlink = 0o120000
	TypeFile    = 0o100000
	TypeBlock   = 0o060000
	TypeDir     = 0o040000
	TypeChar    = 0o020000
	TypeFIFO    = 0o010000

	setGID = 0o2000
)

// Limits.
const (
	MaxName       = 255
	MaxTarget     = 4095
	MaxFileSize   = 1 << 50
	MaxLinks      = 1<<31 - 1
	MaxXattrValue = 64 << 10
	MaxXattrNames = 64 << 10 // Of one inode, as listxattr returns them.
)

// Inode holds the attributes of a file of any type.
type Inode struct {
	Version uint64 // Rises with every change of this record.
	Stamp   uint64 // Rises with every change of the data.

	Mode, UID, GID, Nlink, Rdev uint32
	Size                        int64
	Used                        int64 // No less than the bytes that hold data, and no more than Size.
	Atime, Mtime, Ctime         time.Time
	XattrNames                  int // Bytes that listxattr returns.

	// Writer has the lease: no other mount changes the data or the size. It keeps that
	// after closing the file, until another asks.
	Writer MountID
}

// Type returns one of the Type constants.
func (n *Inode) Type() uint32 { return n.Mode & TypeMask }

// IsDir reports whether n is a directory.
func (n *Inode) IsDir() bool { return n.Type() == TypeDir }

func (n *Inode) encode() []byte {
	b := codec.Uint(codec.Uint(make([]byte, 0, 96), n.Version), n.Stamp)
	for _, v := range [...]uint32{n.Mode, n.UID, n.GID, n.Nlink, n.Rdev} {
		b = codec.Uint(b, v)
	}
	b = codec.Uint(codec.Uint(b, n.Size), n.Used)
	for _, t := range [...]time.Time{n.Atime, n.Mtime, n.Ctime} {
		b = codec.Uint(codec.Fixed(b, t.Unix()), t.Nanosecond())
	}
	return codec.Fixed(codec.Uint(b, n.XattrNames), n.Writer)
}

func decodeInode(b []byte) (*Inode, error) {
	r := codec.NewReader(b)
	moment := func() time.Time { return time.Unix(int64(r.Fixed()), int64(r.UpTo(999_999_999))) }
	n := &Inode{
		r.Uint(), r.Uint(), r.Uint32(), r.Uint32(), r.Uint32(), r.Uint32(), r.Uint32(),
		int64(r.UpTo(MaxFileSize)), int64(r.UpTo(MaxFileSize)), moment(), moment(), moment(),
		int(r.UpTo(MaxXattrNames)), MountID(r.Fixed()),
	}
	if err := r.End(); err != nil {
		return nil, damaged("record of an inode", err)
	}
	return n, nil
}

// target is the value of a directory entry.
type target struct {
	ino Ino
	typ uint32
}

func (t target) encode() []byte { return codec.Uint(codec.Uint(nil, t.ino), t.typ>>12) }

func decodeTarget(b []byte) (target, error) {
	r := codec.NewReader(b)
	t := target{Ino(r.UpTo(uint64(maxIno))), uint32(r.UpTo(TypeMask>>12)) << 12}
	if err := r.End(); err != nil {
		return t, damaged("record of a name", err)
	}
	return t, nil
}

func encodeNumber[T ~uint64](n T) []byte { return codec.Uint(nil, n) }

func decodeNumber(b []byte) (uint64, error) {
	r := codec.NewReader(b)
	n := r.Uint()
	if err := r.End(); err != nil {
		return 0, damaged("record of a number", err)
	}
	return n, nil
}
