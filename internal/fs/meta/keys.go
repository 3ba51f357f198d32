package meta

import (
	"encoding/binary"
	"strconv"

	"github.com/shoal-storage/shoal/rados"
)

// Ino numbers an inode. None is used twice. The top byte is kept zero, for naming a
// shard if the tree is ever spread over several objects.
type Ino uint64

const (
	// Root is the top directory.
	Root Ino = 1

	maxIno Ino = 1<<56 - 1
)

// MountID is the session that a mount writes in.
type MountID = rados.SessionID

// treeObject has the omap.
const treeObject = "tree"

// Its keys. Numbers in them are big-endian.
const (
	formatKey = "format"
	nextKey   = "next" // The first inode number that no mount has taken.

	entryKeys     = "d/" // By directory and name.
	inodeKeys     = "i/"
	parentKeys    = "p/" // Of a directory. Apart from its inode, which changes with every entry.
	targetKeys    = "s/" // Of a symlink.
	xattrKeys     = "x/" // By inode and name.
	markKeys      = "b/" // By inode and group: which data objects may exist.
	untrimmedKeys = "w/" // Files that may have data past their end.
	orphanKeys    = "o/" // Files without a name, which a mount may have open.
	garbageKeys   = "g/" // Files of which only data is left.
	lockKeys      = "l/"
	mountKeys     = "m/" // By mount.
)

func number[T ~uint64 | ~int64](n T) string {
	return string(binary.BigEndian.AppendUint64(nil, uint64(n)))
}

// numberIn returns the number that ends a key.
func numberIn(key string) uint64 {
	var b [8]byte
	copy(b[:], key[max(len(key)-8, 0):])
	return binary.BigEndian.Uint64(b[:])
}

func (i Ino) in(keys string) string { return keys + number(i) }

func entryKey(dir Ino, name string) string { return dir.in(entryKeys) + name }

// within returns the range of an inode's keys of one kind.
func (i Ino) within(keys string) (from, to string) { return i.in(keys), (i + 1).in(keys) }

// all returns the range of all keys of one kind.
func all(keys string) (from, to string) { return keys, keys[:1] + "0" }

// ObjectSize is how much of a file each data object holds.
const ObjectSize = 4 << 20

// DataObject names the object that holds the nth ObjectSize bytes of a file.
func DataObject(ino Ino, n int64) string {
	return strconv.FormatUint(uint64(ino), 16) + "." + strconv.FormatInt(n, 16)
}
