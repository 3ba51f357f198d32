package mount

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// Why a folder cannot be mounted on.
var (
	ErrDeadMount    = errors.New("a mount whose process has ended is still there")
	ErrMounted      = errors.New("it is mounted already")
	ErrNoFUSE       = errors.New("FUSE is not available")
	ErrFUSEDenied   = errors.New("this user may not open /dev/fuse")
	ErrNoFusermount = errors.New("only root can mount without fusermount3")
)

// Point is a folder to mount on.
type Point struct {
	Path   string // Absolute, and without symlinks.
	device [2]int // Of the mount that Claim found there.
}

// NewPoint finds out what would keep this process from mounting on dir.
func NewPoint(dir string) (*Point, error) {
	// Unlike stat, this asks nothing of a file system that is mounted there, which may hang.
	fd, err := unix.Open(dir, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = unix.Close(fd) }()
	p := new(Point)
	if p.Path, err = os.Readlink(fmt.Sprintf("/proc/self/fd/%d", fd)); err != nil {
		return nil, err
	}
	switch top, err := p.top(); {
	case err != nil:
		return nil, err
	case top != nil && strings.HasPrefix(top.FSType, "fuse") && p.isDead():
		return nil, ErrDeadMount
	case top != nil && strings.HasPrefix(top.FSType, "fuse"):
		return nil, fmt.Errorf("%w, with %s of type %s", ErrMounted, top.Source, top.FSType)
	}
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil {
		return nil, err
	} else if st.Mode&unix.S_IFMT != unix.S_IFDIR {
		return nil, unix.ENOTDIR
	}
	return p, checkFUSE()
}

func checkFUSE() error {
	device, err := os.OpenFile("/dev/fuse", os.O_RDWR, 0)
	if errors.Is(err, fs.ErrPermission) && os.Geteuid() != 0 {
		return ErrFUSEDenied
	} else if err != nil {
		if cause, ok := errors.AsType[*fs.PathError](err); ok {
			err = cause.Err
		}
		return fmt.Errorf("%w: /dev/fuse: %s", ErrNoFUSE, err.Error())
	}
	defer device.Close()
	if os.Geteuid() != 0 {
		_, err = fusermount()
	}
	return err
}

// fusermount looks where go-fuse does.
func fusermount() (string, error) {
	for _, name := range []string{"fusermount3", "/bin/fusermount3", "fusermount", "/bin/fusermount"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", ErrNoFusermount
}

// top returns the mount that is seen at the point, or nil.
func (p *Point) top() (*mountinfo.Info, error) {
	stack, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) { return m.Mountpoint != p.Path, false })
	if len(stack) == 0 {
		return nil, err
	}
	return stack[len(stack)-1], nil
}

// isDead asks for what the kernel never caches. A dead mount refuses at once.
func (p *Point) isDead() bool {
	answer := make(chan error, 1)
	go func() { answer <- unix.Statfs(p.Path, new(unix.Statfs_t)) }()
	select {
	case err := <-answer:
		return errors.Is(err, unix.ENOTCONN) || errors.Is(err, unix.ECONNABORTED)
	case <-time.After(2 * time.Second):
		return false
	}
}

// Claim notes which mount is at the point now, so that Detach removes no other.
func (p *Point) Claim() error {
	top, err := p.top()
	if top != nil {
		p.device = [2]int{top.Major, top.Minor}
	}
	return err
}

// Detach takes the claimed mount out of the tree, if it is still there. The kernel lets
// go of it when nothing uses it any more.
func (p *Point) Detach(ctx context.Context) error {
	top, err := p.top()
	if top == nil || p.device != [2]int{top.Major, top.Minor} {
		return err
	}
	if err := unix.Unmount(p.Path, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW); !errors.Is(err, unix.EPERM) {
		return err
	}
	program, err := fusermount()
	if err != nil {
		return err
	}
	if said, err := exec.CommandContext(ctx, program, "-u", "-z", "--", p.Path).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, strings.TrimSpace(string(said)))
	}
	return nil
}
