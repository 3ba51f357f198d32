//go:build (system || soak) && linux

package main

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"sort"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// moment gives a time that the file system set as the step that set it, so the twins
// agree only if the same steps moved it.
func (s *twin) moment(ts unix.Timespec) string {
	at := time.Unix(ts.Unix())
	i := sort.Search(len(s.steps), func(i int) bool { return s.steps[i].at.After(at) })
	if i == 0 || at.After(time.Now()) {
		return fmt.Sprintf("%d.%09d", ts.Sec, ts.Nsec)
	}
	return fmt.Sprint("of step ", s.steps[i-1].step)
}

// attributes leaves out what each file system decides for itself: blocks, and a directory's size.
func (s *twin) attributes(st *unix.Stat_t) []string {
	all := []string{fmt.Sprintf("mode %o", st.Mode), fmt.Sprint("owner ", st.Uid, st.Gid), fmt.Sprint("links ", st.Nlink), fmt.Sprint("device ", st.Rdev)}
	if st.Mode&unix.S_IFMT != unix.S_IFDIR {
		all = append(all, fmt.Sprint("size ", st.Size))
	}
	if st.Nlink == 0 && st.Mode&unix.S_IFMT != unix.S_IFREG {
		return all
	}
	return append(all, "atime "+s.moment(st.Atim), "mtime "+s.moment(st.Mtim), "ctime "+s.moment(st.Ctim))
}

type dirent struct {
	name string
	ino  uint64
	kind uint8
	next int64
}

// someDirents makes one call of getdents.
func someDirents(fd, room int) (entries []dirent, err error) {
	b := make([]byte, room)
	n, err := unix.Getdents(fd, b)
	for b = b[:max(n, 0)]; len(b) > 0; b = b[binary.NativeEndian.Uint16(b[16:]):] {
		entries = append(entries, dirent{unix.ByteSliceToString(b[19:]), binary.NativeEndian.Uint64(b), b[18], int64(binary.NativeEndian.Uint64(b[8:]))})
	}
	return entries, err
}

func restOfDirents(fd, room int) (all []dirent, err error) {
	for {
		some, err := someDirents(fd, room)
		if len(some) == 0 {
			return all, err
		}
		all = append(all, some...)
	}
}

func namesAndKinds(entries []dirent) (names []string) {
	for _, e := range entries {
		names = append(names, fmt.Sprintf("%q/%d", e.name, e.kind))
	}
	slices.Sort(names)
	return names
}

func direntsOf(dir string) ([]dirent, error) {
	fd, err := unix.Open(dir, unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", dir, err)
	}
	defer func() { _ = unix.Close(fd) }() // Nothing was written.
	return restOfDirents(fd, 4096)
}

func digest(b []byte) string { return fmt.Sprintf("%d bytes, CRC %08x", len(b), crc32.ChecksumIEEE(b)) }

func sortedXattrs(list []byte) []string {
	return slices.Sorted(strings.FieldsFuncSeq(string(list), func(r rune) bool { return r == 0 }))
}

func xattrsOf(path string) (string, error) {
	b := make([]byte, 64<<10)
	n, err := unix.Llistxattr(path, b)
	if err != nil {
		return "", err
	}
	all := "xattrs"
	for _, name := range sortedXattrs(b[:n]) {
		if n, err = unix.Lgetxattr(path, name, b); err != nil {
			return "", err
		}
		all += fmt.Sprintf(" %q: %s", name, digest(b[:n]))
	}
	return all, nil
}

// describe is all that a name leads to, but for a file's data and a directory's names.
func (s *twin) describe(path string) (facts []string, ino uint64, err error) {
	var st unix.Stat_t
	if err := unix.Lstat(path, &st); err != nil {
		return nil, 0, err
	}
	xattrs, err := xattrsOf(path)
	if facts = append(s.attributes(&st), xattrs); err == nil && st.Mode&unix.S_IFMT == unix.S_IFLNK {
		var target string
		target, err = os.Readlink(path)
		facts = append(facts, "target "+target)
	}
	return facts, st.Ino, err
}

// treeComparison collects the differences between ext4's tree and a mount's.
type treeComparison struct {
	*twins
	wantTop, gotTop     string
	wantFirst, gotFirst map[uint64]string // The first name of each inode.
	differences         []error
}

func (w *twins) compare(mount string) error {
	name := filepath.Base(w.local.dir)
	c := treeComparison{w, w.local.dir, filepath.Join(mount, name), map[uint64]string{}, map[uint64]string{}, nil}
	// A listing refreshes what the kernel has cached of the files in it.
	entries, err := direntsOf(mount)
	if err != nil {
		return err
	}
	ino := func(name string) uint64 {
		return entries[slices.IndexFunc(entries, func(e dirent) bool { return e.name == name })].ino
	}
	c.visit(".", ino(name), ino("."))
	return errors.Join(c.differences[:min(len(c.differences), 10)]...)
}

func (c *treeComparison) differs(path string, err error) bool {
	if err != nil {
		c.differences = append(c.differences, fmt.Errorf("%s: %w", path, err))
	}
	return err != nil
}

func (c *treeComparison) same(path, got, want string) {
	if got != want {
		c.differs(path, fmt.Errorf("%s, but on ext4 %s", got, want))
	}
}

func (c *treeComparison) visit(path string, listedIno, parentIno uint64) {
	wantPath, gotPath := filepath.Join(c.wantTop, path), filepath.Join(c.gotTop, path)
	want, wantIno, wantErr := c.local.describe(wantPath)
	got, gotIno, gotErr := c.shoal.describe(gotPath)
	if c.differs(path, errors.Join(wantErr, gotErr)) {
		return
	}
	for i := range min(len(got), len(want)) {
		c.same(path, got[i], want[i])
	}
	c.same(path, "a link to "+c.gotFirst[gotIno], "a link to "+c.wantFirst[wantIno])
	if listedIno != gotIno {
		c.differs(path, fmt.Errorf("inode %d is listed as %d", gotIno, listedIno))
	}
	if c.wantFirst[wantIno] != "" {
		return
	}
	c.wantFirst[wantIno], c.gotFirst[gotIno] = path, path
	switch info, err := os.Lstat(wantPath); {
	case c.differs(path, err):
	case info.Mode().IsRegular():
		c.differs(path, compareData(wantPath, gotPath, info.Size()))
	case info.IsDir():
		wantEntries, wantErr := direntsOf(wantPath)
		gotEntries, gotErr := direntsOf(gotPath)
		c.differs(path, errors.Join(wantErr, gotErr))
		c.same(path, fmt.Sprint("names ", namesAndKinds(gotEntries)), fmt.Sprint("names ", namesAndKinds(wantEntries)))
		for _, e := range gotEntries {
			if ino, isDot := map[string]uint64{".": gotIno, "..": parentIno}[e.name]; !isDot {
				c.visit(filepath.Join(path, e.name), e.ino, gotIno)
			} else if ino != e.ino {
				c.differs(path, fmt.Errorf("%s is listed as inode %d, not %d", e.name, e.ino, ino))
			}
		}
	}
}

type byteRange struct{ from, to int64 }

// dataRanges walks a file with SEEK_DATA and SEEK_HOLE.
func dataRanges(f *os.File, size int64) (ranges []byteRange, err error) {
	for at := int64(0); ; {
		from, err := f.Seek(at, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			return ranges, nil
		}
		to, holeErr := f.Seek(from, unix.SEEK_HOLE)
		if err != nil || holeErr != nil || from < at || to <= from || to > size {
			return nil, fmt.Errorf("after %d of %d bytes, data is from %d (%v) to %d (%v)", at, size, from, err, to, holeErr) //nolint:errorlint // Either may be nil.
		}
		ranges, at = append(ranges, byteRange{from, to}), to
	}
}

// compareData reads where ext4 has data, and wherever else steps may once have put some.
// Holes may be hidden, but data must never be taken for one.
func compareData(wantPath, gotPath string, size int64) error {
	want, err := os.Open(wantPath)
	if err != nil {
		return err
	}
	defer want.Close()
	got, err := os.Open(gotPath)
	if err != nil {
		return err
	}
	defer got.Close()
	ranges, wantErr := dataRanges(want, size)
	claimed, gotErr := dataRanges(got, size)
	if err := errors.Join(wantErr, gotErr); err != nil {
		return err
	}
	for _, anchor := range twinAnchors {
		ranges = append(ranges, byteRange{max(anchor-twinSpread, 0), min(anchor+2*twinSpread, size)})
	}
	a, b := make([]byte, 128<<10), make([]byte, 128<<10)
	for _, r := range ranges {
		for at := r.from; at < r.to; at += int64(len(a)) {
			n := min(int64(len(a)), r.to-at)
			a, b := a[:n], b[:n]
			_, wantErr := want.ReadAt(a, at)
			_, gotErr := got.ReadAt(b, at)
			if err := errors.Join(wantErr, gotErr); err != nil {
				return fmt.Errorf("read %d bytes at %d: %w", n, at, err)
			}
			if !bytes.Equal(a, b) {
				i := 0
				for a[i] == b[i] {
					i++
				}
				return fmt.Errorf("data at %d is %.8x, but on ext4 %.8x", at+int64(i), b[i:], a[i:])
			}
			for _, d := range claimed {
				clear(b[min(max(d.from-at, 0), n):min(max(d.to-at, 0), n)])
			}
			if bytes.Count(b, []byte{0}) != len(b) {
				return fmt.Errorf("there is data just after %d, and lseek finds only %v", at, claimed)
			}
		}
	}
	return nil
}
