package nbd

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"
)

// ErrInUse means that a running program listens on the socket.
var ErrInUse = errors.New("a running program is listening there")

// A ListenOption changes what ListenUnix does. There are none yet.
type ListenOption func(*listenSettings)

type listenSettings struct{}

// ListenUnix listens on a socket that only its owner may use. It replaces a
// socket that a dead server left behind, and nothing else.
func ListenUnix(ctx context.Context, path string, _ ...ListenOption) (net.Listener, error) {
	if limit := len(syscall.RawSockaddrUnix{}.Path) - 1; len(path) > limit {
		return nil, fmt.Errorf("the socket's path has %d bytes, and the system allows %d; choose a shorter one", len(path), limit)
	}
	if path == "" || path[0] == '@' || path[0] == 0 {
		return nil, fmt.Errorf("%q would be an abstract socket, which anyone can use; give a file's path", path)
	}
	// Two servers that both found the socket stale would remove each other's.
	defer lockFolder(ctx, filepath.Dir(path))()
	if err := removeStale(ctx, path); err != nil {
		return nil, err
	}
	config := net.ListenConfig{Control: keepPrivate}
	l, err := config.Listen(ctx, "unix", path)
	if err != nil {
		return nil, err
	}
	file, err := os.Lstat(path)
	if err == nil {
		err = os.Chmod(path, 0o600)
	}
	if err != nil {
		return nil, errors.Join(err, l.Close())
	}
	l.(*net.UnixListener).SetUnlinkOnClose(false)
	return &unixListener{Listener: l, path: path, file: file}, nil
}

func removeStale(ctx context.Context, path string) error {
	file, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if file.Mode().Type() != fs.ModeSocket {
		return fmt.Errorf("%s exists and is not a socket; choose another path", path)
	}
	dialer := net.Dialer{Timeout: 5 * time.Second}
	probe, err := dialer.DialContext(ctx, "unix", path)
	switch {
	case err == nil:
		_ = probe.Close()
		return fmt.Errorf("%s: %w", path, ErrInUse)
	case errors.Is(err, syscall.EAGAIN): // Its backlog is full.
		return fmt.Errorf("%s: %w", path, ErrInUse)
	case isRefused(err):
		err = os.Remove(path)
	}
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return fmt.Errorf("cannot replace the socket: %w", err)
}

// unixListener removes its socket on Close, unless another has taken its place.
type unixListener struct {
	net.Listener
	path   string
	file   fs.FileInfo
	unlink sync.Once
}

func (l *unixListener) Close() error {
	l.unlink.Do(func() {
		if file, err := os.Lstat(l.path); err == nil && os.SameFile(file, l.file) {
			_ = os.Remove(l.path) // One that stays is stale, and the next server replaces it.
		}
	})
	return l.Listener.Close()
}
