package nbddev

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/shoal-storage/shoal/internal/nbdproto"
	"github.com/shoal-storage/shoal/internal/sleep"
)

// connections is fixed, so that a successor knows how many to replace.
const connections = 4

// Backend is what stands behind a device.
type Backend struct {
	// Serve speaks NBD on a connection. It returns once none of the requests is
	// running, with nil if the client said goodbye.
	Serve func(net.Conn) error
	Size  func() int64
	// Resend is how long the kernel waits for a reply before it drops the
	// connection and sends the request on another.
	Resend time.Duration
	Log    *slog.Logger
}

// link is one connection, after its handshake.
type link struct {
	kernel *os.File // The end for the kernel, to be closed once it has been passed on.
	size   uint64
	flags  uint16
	ended  chan error
}

func (b Backend) newLink() (*link, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	l := &link{kernel: os.NewFile(uintptr(fds[0]), "nbd client"), ended: make(chan error, 1)}
	ours := os.NewFile(uintptr(fds[1]), "nbd server")
	defer ours.Close()
	socket, err := net.FileConn(ours)
	if err == nil {
		_ = ours.Close() // Or the handshake would not see the server hang up.
		go func() { l.ended <- b.Serve(socket) }()
		err = l.handshake()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("NBD handshake: %w", err), l.kernel.Close())
	}
	return l, nil
}

// handshake chooses the default export. The kernel leaves this to its caller.
func (l *link) handshake() error {
	var greeting [18]byte
	if _, err := io.ReadFull(l.kernel, greeting[:]); err != nil {
		return err
	}
	flags := binary.BigEndian.AppendUint32(nil, nbdproto.FixedNewstyle|nbdproto.NoZeroes)
	if _, err := l.kernel.Write(nbdproto.AppendOption(flags, nbdproto.OptExportName, nil)); err != nil {
		return err
	}
	var export [10]byte
	_, err := io.ReadFull(l.kernel, export[:])
	l.size, l.flags = binary.BigEndian.Uint64(export[:]), binary.BigEndian.Uint16(export[8:])
	return err
}

// Attachment is a device that this process serves.
type Attachment struct {
	Device
	backend Backend
	links   []*link
	alive   atomic.Int32
}

// Attach sets up a device with a label that is unique to it. The kernel picks a
// free one if index is negative.
func Attach(ctx context.Context, index int, label string, b Backend) (*Attachment, error) {
	a := &Attachment{Device: Device{Label: label}, backend: b}
	defer func() {
		for _, l := range a.links {
			_ = l.kernel.Close()
		}
	}()
	for range connections {
		l, err := b.newLink()
		if err != nil {
			return nil, err
		}
		a.links = append(a.links, l)
	}
	var err error
	if a.Index, err = connect(index, label, b.Resend, a.links); errors.Is(err, unix.EBUSY) && index >= 0 {
		return nil, fmt.Errorf("%s is in use; choose another, or let the kernel choose", Device{Index: index}.Path())
	} else if err != nil {
		return nil, fmt.Errorf("the kernel did not attach a device (dmesg may say why): %w", err)
	}
	if _, err = a.readLabel(); err != nil {
		err = fmt.Errorf("the kernel does not show which image a device has, which takes Linux 5.14 and a mounted /sys: %w", err)
	} else {
		err = a.claim(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, a.disconnect())
	}
	return a, nil
}

// Reattach takes up a device whose server has ended.
func Reattach(ctx context.Context, d Device, b Backend) (*Attachment, error) {
	if err := d.claim(ctx); err != nil {
		return nil, err
	}
	a := &Attachment{Device: d, backend: b}
	for range connections {
		l, err := a.replaceLink()
		if err != nil {
			return nil, fmt.Errorf("the kernel did not reattach %s (dmesg may say why): %w", d.Path(), err)
		}
		a.links = append(a.links, l)
	}
	return a, nil
}

// replaceLink gives the kernel a connection for a dead one. If it knows of none
// yet, it drops the new one, which then ends like any other.
func (a *Attachment) replaceLink() (*link, error) {
	l, err := a.backend.newLink()
	if err != nil {
		return nil, err
	}
	defer l.kernel.Close()
	return l, a.reconfigure(func(attrs *netlink.AttributeEncoder) {
		attrs.Uint64(attrTimeout, seconds(a.backend.Resend))
		putSockets(attrs, l)
	})
}

// Run keeps the device connected, and its size current, until it is detached or
// ctx ends. It reports whether the device was detached.
func (a *Attachment) Run(ctx context.Context) (detached bool) {
	// Freeing memory for this process must not wait for writes that only it can finish.
	// Without the capability for this, or in a build with cgo, the device still works.
	_, _, _ = syscall.AllThreadsSyscall6(unix.SYS_PRCTL, unix.PR_SET_IO_FLUSHER, 1, 0, 0, 0, 0)

	running, stop := context.WithCancel(ctx)
	defer stop()
	var links sync.WaitGroup
	for _, l := range a.links {
		links.Go(func() {
			a.keep(running, l)
			stop()
		})
	}
	a.followSize(running)
	links.Wait()
	return ctx.Err() == nil
}

// keep replaces a connection only when its requests have ended, so that copies
// of them do not pile up during an outage. It returns if the device is detached.
func (a *Attachment) keep(ctx context.Context, l *link) {
	for {
		a.alive.Add(1)
		select {
		case <-ctx.Done():
			return
		case err := <-l.ended:
			if err == nil {
				return
			}
		}
		a.alive.Add(-1)
		for {
			if sleep.ForCause(ctx, 100*time.Millisecond) != nil {
				return
			}
			var err error
			if l, err = a.replaceLink(); err == nil {
				break
			} else if errors.Is(err, unix.EINVAL) {
				return
			}
			a.backend.Log.Warn("cannot reconnect the device", "error", err)
			_ = sleep.ForCause(ctx, time.Second)
		}
	}
}

func (a *Attachment) followSize(ctx context.Context) {
	for told := int64(-1); sleep.ForCause(ctx, 250*time.Millisecond) == nil; {
		// The kernel may wait for requests to end before it resizes, and takes no
		// connections meanwhile.
		size := a.backend.Size() &^ (SectorSize - 1)
		if size == told || a.alive.Load() < connections {
			continue
		}
		if a.reconfigure(func(attrs *netlink.AttributeEncoder) { attrs.Uint64(attrSize, uint64(size)) }) == nil {
			told = size
		}
	}
}
