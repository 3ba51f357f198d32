//go:build unix

package nbd

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
)

func leaveStaleSocket(t *testing.T, path string) {
	l, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	must(t, err)
	l.SetUnlinkOnClose(false)
	must(t, l.Close())
}

func TestListenUnix(t *testing.T) {
	path := socketPath(t)
	leaveStaleSocket(t, path)
	first, err := ListenUnix(t.Context(), path)
	must(t, err)
	file, err := os.Lstat(path)
	must(t, err)
	if file.Mode() != fs.ModeSocket|0o600 {
		t.Errorf("the mode is %v", file.Mode())
	}
	if _, err := ListenUnix(t.Context(), path); !errors.Is(err, ErrInUse) {
		t.Errorf("on a live socket: %v", err)
	}

	must(t, os.Remove(path))
	second, err := ListenUnix(t.Context(), path)
	must(t, err)
	defer second.Close()
	must(t, first.Close())
	if _, err := os.Lstat(path); err != nil {
		t.Errorf("a listener removed its successor's socket: %v", err)
	}
}

func TestListenUnixKeepsOtherFiles(t *testing.T) {
	path := socketPath(t)
	must(t, os.WriteFile(path, []byte("precious"), 0o644))
	must(t, os.Symlink(path, path+".link"))
	for bad, want := range map[string]string{
		path:                            "not a socket",
		path + ".link":                  "not a socket",
		path + strings.Repeat("x", 100): "choose a shorter one",
		"@abstract":                     "abstract",
	} {
		if _, err := ListenUnix(t.Context(), bad); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v; want %q", bad, err, want)
		}
	}
	if got, err := os.ReadFile(path + ".link"); string(got) != "precious" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestOnlyOneServerReplacesAStaleSocket(t *testing.T) {
	path := socketPath(t)
	leaveStaleSocket(t, path)
	winners := make(chan net.Listener, 4)
	var all sync.WaitGroup
	for range cap(winners) {
		all.Go(func() {
			if l, err := ListenUnix(t.Context(), path); err == nil {
				winners <- l
			}
		})
	}
	all.Wait()
	if len(winners) != 1 {
		t.Fatalf("%d servers are listening", len(winners))
	}
	must(t, (<-winners).Close())
}
