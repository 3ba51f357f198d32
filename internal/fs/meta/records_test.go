package meta

import (
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/librados"
)

// survives checks that whatever decodes is the same after it has been stored again.
func survives[T any](t *testing.T, record []byte, decode func([]byte) (T, error), encode func(T) []byte) {
	t.Helper()
	first, err := decode(record)
	if err != nil {
		return
	}
	if second, err := decode(encode(first)); err != nil || !reflect.DeepEqual(first, second) {
		t.Fatalf("%+v comes back as %+v, %v", first, second, err)
	}
}

func sampleInode() *Inode {
	return &Inode{
		Version: 1, Stamp: 2, Mode: TypeFile | 0o4755, UID: 1<<32 - 1, GID: 5, Nlink: 6, Rdev: 7, Size: MaxFileSize, Used: 9,
		Atime: time.Unix(-1<<40, 999_999_999), Mtime: time.Unix(0, 0), Ctime: time.Unix(1<<40, 1), XattrNames: 10, Writer: 1<<64 - 1,
	}
}

func FuzzRecords(f *testing.F) {
	f.Add(sampleInode().encode())
	f.Add(target{maxIno, TypeSocket}.encode())
	f.Add(encodeNumber(maxIno))
	f.Add(Mount{Label: "here", TTL: DefaultTTL, Beat: 3}.encode())
	f.Add(encodeLocks([]Lock{{1, LockOwner{2, true}, 3, Exclusive, 4, ToEnd}, {Type: Shared}}))
	f.Fuzz(func(t *testing.T, record []byte) {
		survives(t, record, decodeInode, (*Inode).encode)
		survives(t, record, decodeTarget, target.encode)
		survives(t, record, decodeNumber, encodeNumber[uint64])
		survives(t, record, decodeLocks, encodeLocks)
		survives(t, record, func(b []byte) (Mount, error) { return decodeMount(librados.Entry{Key: mountKey(7), Value: b}) }, Mount.encode)
	})
}

func TestAnInodeIsStoredWhole(t *testing.T) {
	record := sampleInode().encode()
	if got, err := decodeInode(record); err != nil || *got != *sampleInode() {
		t.Fatalf("got %+v, %v", got, err)
	}
	for n := range record {
		if _, err := decodeInode(record[:n]); err == nil {
			t.Errorf("the first %d bytes pass for an inode", n)
		}
	}
}

func TestAnOwnersLocksSplitAndMerge(t *testing.T) {
	lock := func(typ LockType, first, last uint64) Lock { return Lock{Type: typ, First: first, Last: last} }
	var locks []Lock
	for _, step := range []struct {
		set  Lock
		want []Lock
	}{
		{lock(Shared, 0, ToEnd), []Lock{lock(Shared, 0, ToEnd)}},
		{lock(Exclusive, 3, 4), []Lock{lock(Shared, 0, 2), lock(Exclusive, 3, 4), lock(Shared, 5, ToEnd)}},
		{lock(Unlocked, 0, 3), []Lock{lock(Exclusive, 4, 4), lock(Shared, 5, ToEnd)}},
		{lock(Shared, 2, 4), []Lock{lock(Shared, 2, ToEnd)}},
		{lock(Unlocked, 0, ToEnd), nil},
	} {
		if locks = withLock(locks, step.set); !slices.Equal(locks, step.want) {
			t.Fatalf("after %+v the locks are %+v, want %+v", step.set, locks, step.want)
		}
	}
}
