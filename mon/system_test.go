//go:build system && linux

package mon

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/shoal-storage/shoal/internal/conf"
	"github.com/shoal-storage/shoal/rados"
)

func TestSystemAMonitorsFileSystemFills(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("mounting needs root")
	}
	c := layOut(t, 1)
	dir := c.MonDir(0)
	settings := ok(os.ReadFile(filepath.Join(dir, conf.MonFile)))(t)
	check(t, syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=240m"))
	t.Cleanup(func() { c.stopAll(); check(t, syscall.Unmount(dir, 0)) })
	check(t, os.WriteFile(filepath.Join(dir, conf.MonFile), settings, 0o600))
	check(t, Format(Config{Dir: dir}))
	c.start(0)
	admin := c.client(adminKey)
	c.awaitCheck(admin, "mon_nearfull", "mon.0")
	reserved := func() bool {
		info, err := os.Stat(filepath.Join(dir, reserveFile))
		return err == nil && info.Size() == reserveBytes
	}
	c.eventually("there is a reserve", reserved)

	filler := filepath.Join(dir, "filler")
	fill := func() {
		f := ok(os.OpenFile(filler, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600))(t)
		// Only what is free now: the monitor may give up its reserve meanwhile.
		var fs syscall.Statfs_t
		check(t, syscall.Statfs(dir, &fs))
		if _, err := io.CopyN(f, rand.NewChaCha8([32]byte{}), int64(fs.Bavail)*fs.Bsize); err != nil && !errors.Is(err, syscall.ENOSPC) {
			t.Fatal(err)
		}
		check(t, f.Close())
	}
	pause := func(session rados.SessionID) {
		fill()
		wantError(t, c.failsWith(func(ctx context.Context) error { _, err := admin.Fence(ctx, session); return err }, "its file system is full"), rados.NoQuorum, "")
	}
	fill()
	c.fenceAll(admin, 1, 100) // On the reserve.
	pause(101)
	check(t, os.Remove(filler))
	ok(admin.Fence(c.ctx, 101))(t)

	c.eventually("the reserve is back", reserved)
	c.stop(0)
	fill()
	c.start(0) // On the reserve.
	ok(admin.Status(c.ctx))(t)
	pause(102)
	c.stop(0)
	fill()
	_, err := Start(c.ctx, Config{Dir: dir})
	wantError(t, err, nil, "free some space")
	check(t, os.Remove(filler))
	c.start(0)
	ok(admin.Fence(c.ctx, 102))(t)
	if n := len(admin.Map().Fences); n != 102 {
		t.Errorf("%d of 102 fences are left", n)
	}
}
