//go:build system && linux

package store

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/store/device"
	"github.com/shoal-storage/shoal/rados"
)

func command(t *testing.T, name string, args ...string) string {
	t.Helper()
	out, err := exec.Command(name, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %q: %v: %s", name, args, err, out)
	}
	return strings.TrimSpace(string(out))
}

// loopDevice attaches a new file of 256 MiB.
func loopDevice(t *testing.T, flags ...string) string {
	if os.Geteuid() != 0 {
		t.Skip("loop devices need root")
	}
	backing := filepath.Join(t.TempDir(), "backing")
	overwrite(t, backing, 256<<20-1, []byte{0})
	path := command(t, "losetup", append(flags, "--find", "--show", backing)...)
	t.Cleanup(func() { command(t, "losetup", "--detach", path) })
	return path
}

func TestSystemLoopDevice(t *testing.T) {
	for _, sector := range []string{"512", "4096"} {
		t.Run(sector, func(t *testing.T) {
			o := optionsIn(t.TempDir())
			o.Device = loopDevice(t, "--sector-size", sector)
			wantError(t, Format(o.IndexDir, o.Device, sized(1<<30)), "give a smaller size")
			f := formatAndOpen(t, o, 0)
			if f.Label().Size != 256<<20 || !f.dev.Device.(*device.File).Direct() {
				t.Fatalf("label %+v, or no direct I/O", f.Label())
			}
			storeAssortedSizes(f)
			if _, err := Open(o); !errors.Is(err, device.ErrBusy) {
				t.Fatalf("second Open: %v", err)
			}
		})
	}
}

func TestSystemFormatRefusesRealFormats(t *testing.T) {
	for tool, mention := range map[string]string{"mkfs.ext4": "ext4", "mkswap": "swap"} {
		path := loopDevice(t)
		command(t, tool, path)
		wantError(t, Format(t.TempDir(), path, testLabel), mention)
	}
}

// fillUp grows the file at path until the index has no space but its ballast's. A
// running store may give that up at any moment, and fails if it is taken too.
func fillUp(t *testing.T, path, indexDir string) {
	onlyBallastIsFree := func() bool {
		_, err := os.Stat(filepath.Join(indexDir, ballastName))
		var fs syscall.Statfs_t
		must(t, syscall.Statfs(indexDir, &fs))
		return err != nil && int64(fs.Bavail)*fs.Bsize <= ballastSize
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	must(t, err)
	for chunk := make([]byte, 1<<20); err == nil && !onlyBallastIsFree(); {
		_, err = f.Write(chunk)
	}
	if must(t, f.Close()); err != nil && !errors.Is(err, syscall.ENOSPC) {
		t.Fatal(err)
	}
}

// newSmallIndexStore has its index on a file system of its own, with room for under 100 MiB of rows.
func newSmallIndexStore(t *testing.T) (f *fileStore, mount string) {
	if os.Geteuid() != 0 {
		t.Skip("mounting needs root")
	}
	o, mount := optionsIn(t.TempDir()), t.TempDir()
	command(t, "mount", "-t", "tmpfs", "-o", "size=240m", "tmpfs", mount)
	t.Cleanup(func() { command(t, "umount", mount) })
	o.IndexDir = filepath.Join(mount, "index")
	return formatAndOpen(t, o, 256<<20), mount
}

func TestSystemRemovalsMakeRoomInTheIndex(t *testing.T) {
	f, _ := newSmallIndexStore(t)
	d, omap := f.PG(wholePool), omapEffects(object.SetAttr, 0, 4)
	for i := range omap {
		omap[i].Value = string(noise(1, 64<<10))
	}
	count := 0
	for ; ; count++ {
		c := &object.Copy{Key: key(fmt.Sprint(count)), Mode: object.CopyWhole, Effects: omap, Info: object.Info{Version: 1}}
		if _, err := d.Copy(c, false); err == rados.NoSpace {
			break
		}
		if count%8 == 0 {
			must(t, f.checkpointNow())
		}
	}
	for i := 0; i < count; i += 2 {
		mustCopy(t, d, &object.Copy{Key: key(fmt.Sprint(i)), Mode: object.CopyAbsent})
	}
	eventually(t, "the removals have made room", func() bool { return f.Room() >= shrinkBelow })
}

func TestSystemFullIndexFileSystem(t *testing.T) {
	for _, while := range []string{"running", "stopped"} {
		t.Run("filled while "+while, func(t *testing.T) {
			f, mount := newSmallIndexStore(t)
			filler := filepath.Join(mount, "filler")

			// Tiny objects live in the index, and fill it until it refuses them.
			tiny, count := noise(1, 1000), 0
			for ; ; count++ {
				if _, err := f.PG(wholePool).Copy(wholeCopy(fmt.Sprint(count), tiny), false); err == rados.NoSpace {
					break
				}
				must(t, f.WaitRoom(t.Context()))
			}
			if count < 10_000 {
				t.Fatalf("only %d objects fitted", count)
			}
			if while == "stopped" {
				must(t, f.Close())
			}
			fillUp(t, filler, f.opts.IndexDir)
			if while == "running" {
				// A compaction that was under way has held its tables twice, and gives one set back.
				f.reopen()
				must(t, f.Close())
				fillUp(t, filler, f.opts.IndexDir)
			}
			f.reopen()

			d := f.PG(wholePool)
			wantNoSpace(t, d, nextEntry(d, "more", nil, setAttr), true)
			for i := range count {
				if i%1000 == 0 {
					expect(t, f.Store, fmt.Sprint(i), tiny)
				}
				mustCopy(t, d, &object.Copy{Key: key(fmt.Sprint(i)), Mode: object.CopyAbsent})
				if must(t, f.WaitRoom(t.Context())); i == count/2 {
					f.reopen()
					d = f.PG(wholePool)
				}
			}
			if f.reopen(); f.PG(wholePool).Usage() != (object.Usage{}) {
				t.Fatal("objects are left")
			}
			must(t, os.Remove(filler))
			eventually(t, "there is room again", func() bool { return f.Room() > 0 })
			put(t, f.Store, "again", tiny)
		})
	}
}
