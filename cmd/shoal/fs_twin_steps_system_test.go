//go:build (system || soak) && linux

package main

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

// twinOp is a step with all its choices made. Its result counts only without an error.
type twinOp struct {
	args string
	run  func(*twin) (string, error)
}

func asking(run func(*twin) (string, error), args ...any) *twinOp {
	return &twinOp{strings.TrimSpace(fmt.Sprintln(args...)), run}
}

func doing(run func(*twin) error, args ...any) *twinOp {
	return asking(func(s *twin) (string, error) { return "", run(s) }, args...)
}

type twinKind struct {
	name   string
	weight int
	stamps bool                 // It may set times.
	draw   func(*twins) *twinOp // Nil if it has nothing to work on.
}

var twinKinds = []twinKind{
	{"open", 16, true, (*twins).open},
	{"tmpfile", 3, true, (*twins).tmpfile},
	{"reopen", 3, false, (*twins).reopen},
	{"opendir", 2, false, (*twins).opendir},
	{"close", 2, false, (*twins).close},
	{"mkdir", 5, true, (*twins).mkdir},
	{"mknod", 2, true, (*twins).mknod},
	{"symlink", 2, true, (*twins).symlink},
	{"link", 3, true, (*twins).link},
	{"linkat", 3, true, (*twins).linkOpen},
	{"remove", 10, true, (*twins).remove},
	{"rename", 8, true, (*twins).rename},
	{"chmod", 4, true, (*twins).chmod},
	{"chown", 3, true, (*twins).chown},
	{"utimens", 3, true, (*twins).utimens},
	{"stat", 6, false, (*twins).stat},
	{"fstat", 6, false, (*twins).fstat},
	{"access", 1, false, (*twins).access},
	{"readlink", 1, false, (*twins).readlink},
	{"readdir", 3, false, (*twins).readdir},
	{"setxattr", 5, true, (*twins).setxattr},
	{"removexattr", 2, true, (*twins).removexattr},
	{"getxattr", 4, false, (*twins).getxattr},
	{"write", 20, true, (*twins).write},
	{"read", 16, false, (*twins).read},
	{"seek", 2, false, (*twins).seek},
	{"truncate", 6, true, (*twins).truncate},
	{"fallocate", 5, true, (*twins).fallocate},
	{"copy_file_range", 3, true, (*twins).copyRange},
	{"mmap", 6, true, (*twins).mmap},
	{"fsync", 2, false, (*twins).fsync},
	{"flock", 5, false, (*twins).flock},
	{"fcntl", 14, false, (*twins).fcntlLock},
}

func (w *twins) draw() (twinKind, *twinOp) {
	for {
		if kind := oneOf(w, twinKinds...); w.rand.IntN(20) < kind.weight {
			if op := kind.draw(w); op != nil {
				return kind, op
			}
		}
	}
}

func oneOf[T any](w *twins, choices ...T) T { return choices[w.rand.IntN(len(choices))] }

func (w *twins) chance(percent int) bool { return w.rand.IntN(100) < percent }

func (w *twins) maybe(percent, flag int) int {
	if w.chance(percent) {
		return flag
	}
	return 0
}

func (w *twins) bytes(n int) []byte {
	// Go gives so large a buffer pages of its own, as O_DIRECT needs.
	b := make([]byte, max(n, 64<<10))[:n]
	_, _ = rand.NewChaCha8([32]byte{byte(w.rand.Uint32()), byte(w.rand.Uint32()), byte(w.rand.Uint32())}).Read(b) // It cannot fail.
	return b
}

// isOpen reports whether a slot holds a file of a type, or with 0, of any.
func (w *twins) isOpen(slot int, kind uint32) bool {
	st := w.statOf(slot)
	return st.Mode != 0 && (kind == 0 || st.Mode&unix.S_IFMT == kind)
}

func (w *twins) statOf(slot int) (st unix.Stat_t) {
	_ = unix.Fstat(w.local.slots[slot].fd, &st) // An empty slot has no mode.
	return st
}

func (w *twins) anySlot() int { return w.rand.IntN(len(w.local.slots)) }

// slotOf returns a slot that isOpen, or -1.
func (w *twins) slotOf(kind uint32) int {
	for _, slot := range w.rand.Perm(len(w.local.slots)) {
		if w.isOpen(slot, kind) {
			return slot
		}
	}
	return -1
}

// twinPath starts at the top, or at an open directory, which stands for a working directory
// and may have been removed. No path or symlink is absolute or has "..", so steps stay inside.
type twinPath struct {
	slot int
	name string
}

func (p twinPath) String() string { return fmt.Sprintf("%d:%.80q", p.slot, p.name) }

func (p twinPath) from(s *twin) int {
	if p.slot < 0 {
		return s.top
	}
	return s.slots[p.slot].fd
}

// in is for calls that take no directory.
func (p twinPath) in(s *twin) string { return fmt.Sprintf("/proc/self/fd/%d/%s", p.from(s), p.name) }

func (w *twins) name() string {
	if w.chance(12) {
		return oneOf(w, strings.Repeat("n", 255), strings.Repeat("n", 256), "a b\n", "\xff\xfe", "é", "e\u0301", "-", "...", "a\x01", `\*`, "A")
	}
	return string(rune('a' + w.rand.IntN(10)))
}

// path leads to something that exists, as often as it is told.
func (w *twins) path(existing int) twinPath {
	p := twinPath{-1, ""}
	if w.chance(15) {
		p.slot = w.slotOf(unix.S_IFDIR)
	}
	exists := w.chance(existing)
	for range 4 {
		entries, _ := os.ReadDir(p.in(w.local)) // A removed directory has none.
		if len(entries) == 0 {
			break
		}
		e := oneOf(w, entries...)
		descend := e.IsDir() && w.chance(60) || w.chance(4)
		if descend || exists {
			p.name = path.Join(p.name, e.Name())
		}
		if !descend {
			break
		}
	}
	if !exists || p.name == "" {
		p.name = path.Join(p.name, w.name())
	}
	if w.chance(2) {
		p.name += "/"
	}
	return p
}

// pathWhere tries a few times for a path on which a step will succeed.
func (w *twins) pathWhere(existing int, fits func(path string) bool) (p twinPath) {
	for range oneOf(w, 1, 30, 30) {
		if p = w.path(existing); fits(p.in(w.local)) {
			break
		}
	}
	return p
}

func (w *twins) freePath() twinPath {
	return w.pathWhere(10, func(path string) bool { return unix.Lstat(path, new(unix.Stat_t)) == unix.ENOENT })
}

func (w *twins) pathTo(kind uint32) twinPath {
	return w.pathWhere(95, func(path string) bool {
		var st unix.Stat_t
		return unix.Lstat(path, &st) == nil && st.Mode&unix.S_IFMT == kind
	})
}

// mode never sets the group ID without letting the group execute. FUSE keeps that bit
// through a write, and ext4 does not.
func (w *twins) mode() uint32 {
	return oneOf[uint32](w, 0o777, 0o777, 0o777, 0o666, 0o755, 0o644, 0o700, 0o070, 0o444, 0, 0o1777, 0o2777, 0o2775, 0o4777, 0o6777)
}

func (w *twins) opening(open func(*twin) (int, error), args ...any) *twinOp {
	slot := w.anySlot()
	return doing(func(s *twin) error {
		fd, err := open(s)
		if err == nil {
			err = s.slots[slot].close()
			s.slots[slot].fd = fd
		}
		return err
	}, append(args, "as", slot)...)
}

func (w *twins) openAt(p twinPath, flags int) *twinOp {
	mode := w.mode()
	return w.opening(func(s *twin) (int, error) {
		return unix.Openat(p.from(s), p.name, flags|unix.O_NONBLOCK|unix.O_CLOEXEC, mode)
	}, p, fmt.Sprintf("flags %#o mode %#o", flags, mode))
}

func (w *twins) open() *twinOp {
	return w.openAt(oneOf(w, w.path(55), w.freePath(), w.pathTo(unix.S_IFREG)), oneOf(w, unix.O_RDWR, unix.O_RDWR, unix.O_RDWR, unix.O_RDWR, unix.O_WRONLY, unix.O_RDONLY)|
		w.maybe(75, unix.O_CREAT)|w.maybe(15, unix.O_EXCL)|w.maybe(15, unix.O_TRUNC)|w.maybe(15, unix.O_APPEND)|w.maybe(12, unix.O_DIRECT)|
		w.maybe(10, unix.O_NOFOLLOW)|w.maybe(5, oneOf(w, unix.O_SYNC, unix.O_DSYNC, unix.O_NOATIME)))
}

func (w *twins) opendir() *twinOp { return w.openAt(w.pathTo(unix.S_IFDIR), unix.O_DIRECTORY) }

func (w *twins) tmpfile() *twinOp {
	return w.openAt(w.pathTo(unix.S_IFDIR), unix.O_TMPFILE|unix.O_RDWR|w.maybe(25, unix.O_EXCL))
}

func (s *twin) pathOf(slot int) string { return fmt.Sprint("/proc/self/fd/", s.slots[slot].fd) }

// onOpen draws a step for a slot that isOpen.
func (w *twins) onOpen(kind uint32, draw func(slot int) *twinOp) *twinOp {
	if slot := w.slotOf(kind); slot >= 0 {
		return draw(slot)
	}
	return nil
}

func (w *twins) reopen() *twinOp {
	return w.onOpen(unix.S_IFREG, func(slot int) *twinOp {
		return w.opening(func(s *twin) (int, error) { return unix.Open(s.pathOf(slot), unix.O_RDWR|unix.O_CLOEXEC, 0) }, slot)
	})
}

func (w *twins) close() *twinOp {
	return w.onOpen(0, func(slot int) *twinOp { return doing(func(s *twin) error { return s.slots[slot].close() }, slot) })
}

func (w *twins) mkdir() *twinOp {
	p, mode := w.freePath(), w.mode()|0o711
	return doing(func(s *twin) error { return unix.Mkdirat(p.from(s), p.name, mode) }, p, fmt.Sprintf("%#o", mode))
}

// mknod makes devices that no driver has. Both twins are mounted with nodev, too.
func (w *twins) mknod() *twinOp {
	p, device := w.freePath(), oneOf(w, unix.Mkdev(60, 1), unix.Mkdev(61, 256), unix.Mkdev(4095, 1<<20-1))
	mode := w.mode() | oneOf[uint32](w, unix.S_IFIFO, unix.S_IFSOCK, unix.S_IFCHR, unix.S_IFBLK, unix.S_IFREG)
	return doing(func(s *twin) error { return unix.Mknodat(p.from(s), p.name, mode, int(device)) }, p, fmt.Sprintf("%#o", mode), device)
}

func (w *twins) symlink() *twinOp {
	p, target := w.freePath(), oneOf(w, w.name(), w.name(), w.name()+"/"+w.name(), ".", strings.Repeat("./", 2047)+"a")
	return doing(func(s *twin) error { return unix.Symlinkat(target, p.from(s), p.name) }, p, fmt.Sprintf("%.20q", target))
}

func (w *twins) link() *twinOp {
	from, to, flags := oneOf(w, w.path(95), w.pathTo(unix.S_IFREG)), w.freePath(), w.maybe(30, unix.AT_SYMLINK_FOLLOW)
	return doing(func(s *twin) error { return unix.Linkat(from.from(s), from.name, to.from(s), to.name, flags) }, from, to, flags)
}

func (w *twins) linkOpen() *twinOp {
	return w.onOpen(unix.S_IFREG, func(slot int) *twinOp {
		for other := range w.local.slots {
			if w.isOpen(other, unix.S_IFREG) && w.statOf(other).Nlink == 0 && w.chance(50) {
				slot = other
			}
		}
		to := w.freePath()
		return doing(func(s *twin) error {
			return unix.Linkat(unix.AT_FDCWD, s.pathOf(slot), to.from(s), to.name, unix.AT_SYMLINK_FOLLOW)
		}, slot, to)
	})
}

func (w *twins) remove() *twinOp {
	p, flags := w.path(92), w.maybe(15, unix.AT_REMOVEDIR)
	if w.chance(30) {
		p, flags = w.pathTo(unix.S_IFDIR), unix.AT_REMOVEDIR
	}
	return doing(func(s *twin) error { return unix.Unlinkat(p.from(s), p.name, flags) }, p, flags)
}

func (w *twins) rename() *twinOp {
	from, to, flags := w.path(95), w.path(55), oneOf[uint](w, 0, 0, unix.RENAME_NOREPLACE, unix.RENAME_EXCHANGE)
	return doing(func(s *twin) error { return unix.Renameat2(from.from(s), from.name, to.from(s), to.name, flags) }, from, to, flags)
}

// onFile draws a step for a path, or for what is open, which may have no name. The step
// gets flags that say whether to follow a symlink.
func (w *twins) onFile(kind uint32, run func(s *twin, path string, flags int) (string, error), args ...any) *twinOp {
	if slot := w.slotOf(kind); slot >= 0 && w.chance(35) {
		return asking(func(s *twin) (string, error) { return run(s, s.pathOf(slot), 0) }, append(args, "of", slot)...)
	}
	p, flags := w.path(95), w.maybe(50, unix.AT_SYMLINK_NOFOLLOW)
	return asking(func(s *twin) (string, error) { return run(s, p.in(s), flags) }, append(args, "of", p, flags)...)
}

func (w *twins) chmod() *twinOp {
	mode := w.mode()
	return w.onFile(0, func(_ *twin, path string, _ int) (string, error) { return "", unix.Chmod(path, mode) }, fmt.Sprintf("%#o", mode))
}

func (w *twins) chown() *twinOp {
	uid, gid := oneOf(w, -1, -1, 0, 1001, 1001, 1002, 1<<32-2), oneOf(w, -1, 0, 1001, 1002, 2000)
	return w.onFile(0, func(_ *twin, path string, flags int) (string, error) {
		return "", unix.Fchownat(unix.AT_FDCWD, path, uid, gid, flags)
	}, uid, gid)
}

func (w *twins) utimens() *twinOp {
	var times []unix.Timespec
	for range 2 { // From 1902 to 2444, which ext4 can hold.
		exact := unix.Timespec{Sec: oneOf[int64](w, -2e9, -1, 0, 1e9, 1<<32, 1e10, 14.9e9) + w.rand.Int64N(1000), Nsec: w.rand.Int64N(1e9)}
		times = append(times, oneOf(w, exact, exact, unix.Timespec{Nsec: unix.UTIME_NOW}, unix.Timespec{Nsec: unix.UTIME_OMIT}))
	}
	return w.onFile(0, func(_ *twin, path string, flags int) (string, error) {
		return "", unix.UtimesNanoAt(unix.AT_FDCWD, path, times, flags)
	}, times)
}

func (w *twins) stat() *twinOp {
	p, flags := w.path(85), w.maybe(50, unix.AT_SYMLINK_NOFOLLOW)
	return asking(func(s *twin) (string, error) {
		var st unix.Stat_t
		err := unix.Fstatat(p.from(s), p.name, &st, flags)
		return fmt.Sprint(s.attributes(&st)), err
	}, p, flags)
}

func (w *twins) fstat() *twinOp {
	return w.onOpen(0, func(slot int) *twinOp {
		return asking(func(s *twin) (string, error) {
			var st unix.Stat_t
			err := unix.Fstat(s.slots[slot].fd, &st)
			return fmt.Sprint(s.attributes(&st)), err
		}, slot)
	})
}

func (w *twins) access() *twinOp {
	p, how := w.path(90), w.rand.Uint32N(8)
	return doing(func(s *twin) error { return unix.Faccessat2(p.from(s), p.name, how, unix.AT_EACCESS) }, p, how)
}

func (w *twins) readlink() *twinOp {
	p, room := w.pathTo(unix.S_IFLNK), oneOf(w, 1, 4096, 4096)
	return asking(func(s *twin) (string, error) {
		b := make([]byte, room)
		n, err := unix.Readlinkat(p.from(s), p.name, b)
		return string(b[:max(n, 0)]), err
	}, p, room)
}

func (w *twins) readdir() *twinOp {
	return w.onOpen(unix.S_IFDIR, func(slot int) *twinOp {
		room := oneOf(w, 300, 32<<10)
		return asking(func(s *twin) (string, error) {
			_, seekErr := unix.Seek(s.slots[slot].fd, 0, unix.SEEK_SET)
			entries, err := restOfDirents(s.slots[slot].fd, room)
			return fmt.Sprint(namesAndKinds(entries)), cmp.Or(seekErr, err)
		}, slot, room)
	})
}

func (w *twins) xattrName() string {
	return oneOf(w, "user.a", "user.a", "user.a", "user.a", "user.b", "user./\xff", "user."+strings.Repeat("x", 250), "trusted.a",
		"security.a", "security.capability", oneOf(w, "user.", "user", "other.a", "system.a", "user."+strings.Repeat("x", 251)))
}

// setxattr never sets the value that is there, for which ext4 alone keeps the ctime. Nor
// does it use sizes that would fill the one block that ext4 has for names and small values.
func (w *twins) setxattr() *twinOp {
	name, flags := w.xattrName(), oneOf(w, 0, 0, 0, unix.XATTR_CREATE, unix.XATTR_REPLACE)
	value := w.bytes(oneOf(w, 0, 8, 8, 100, 5000, 64<<10, 64<<10+1))
	if name == "security.capability" { // Version 2, which permits nothing. A write removes it.
		value = append([]byte{0, 0, 0, 2}, make([]byte, 16)...)
	}
	if len(value) == 0 || name == "security.capability" {
		flags = unix.XATTR_CREATE
	}
	return w.onFile(unix.S_IFREG, func(_ *twin, path string, nofollow int) (string, error) {
		if nofollow != 0 {
			return "", unix.Lsetxattr(path, name, value, flags)
		}
		return "", unix.Setxattr(path, name, value, flags)
	}, fmt.Sprintf("%.30q", name), len(value), flags)
}

func (w *twins) removexattr() *twinOp {
	name := w.xattrName()
	p := w.pathWhere(95, func(path string) bool {
		_, err := unix.Lgetxattr(path, name, nil)
		return err == nil
	})
	return doing(func(s *twin) error { return unix.Lremovexattr(p.in(s), name) }, p, fmt.Sprintf("%.30q", name))
}

func (w *twins) getxattr() *twinOp {
	name, room, list := w.xattrName(), oneOf(w, 0, 7, 8, 64<<10, 64<<10), w.chance(40)
	return w.onFile(unix.S_IFREG, func(_ *twin, path string, _ int) (string, error) {
		b := make([]byte, room)
		if list {
			n, err := unix.Listxattr(path, b)
			return fmt.Sprint(n, sortedXattrs(b)), err
		}
		n, err := unix.Getxattr(path, name, b)
		return fmt.Sprint(n, digest(b)), err
	}, fmt.Sprintf("%.30q", name), room, list)
}
