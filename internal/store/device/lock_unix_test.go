//go:build unix

package device

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestOpenOutwaitsASlowUdev(t *testing.T) {
	t.Parallel()
	udev, err := os.Create(filepath.Join(t.TempDir(), "block"))
	if err != nil {
		t.Fatal(err)
	}
	if err := unix.Flock(int(udev.Fd()), unix.LOCK_SH); err != nil {
		t.Fatal(err)
	}
	time.AfterFunc(busyWait+200*time.Millisecond, func() { udev.Close() })
	d, err := Open(udev.Name())
	if err != nil {
		t.Fatal(err)
	}
	d.Close()
}
