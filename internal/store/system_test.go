//go:build system && linux

package store

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shoal-storage/shoal/internal/store/device"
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
