package disks

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// describe adds what the kernel knows. Claiming the device is the last guard against
// writing to one that is in use, and this is the first.
func (d *Disk) describe(info fs.FileInfo) error {
	stat := info.Sys().(*syscall.Stat_t)
	number := stat.Rdev
	if d.File {
		number = stat.Dev
	} else if info.Mode().Type() != fs.ModeDevice {
		return nil
	}
	dir, err := filepath.EvalSymlinks(fmt.Sprintf("/sys/dev/block/%d:%d", unix.Major(number), unix.Minor(number)))
	if err != nil {
		return nil
	}
	if d.Class = class(dir); d.File {
		return nil
	}
	return d.describeDevice(dir, mountinfo.GetMounts)
}

// describeDevice goes by the device's folder in sysfs.
func (d *Disk) describeDevice(dir string, list func(mountinfo.FilterFunc) ([]*mountinfo.Info, error)) error {
	sectors, _ := strconv.ParseInt(attribute(dir, "size"), 10, 64)
	parts, _ := filepath.Glob(filepath.Join(dir, "*", "partition"))
	d.Size, d.held, d.sys, d.split = 512*sectors, holder(dir) != "", dir, len(parts) > 0
	mounts, err := list(nil)
	if err != nil {
		// Not wrapped: without /proc it would match fs.ErrNotExist, as a disk that is absent does.
		return fmt.Errorf("cannot tell whether %s is mounted: %s", d.Path, err.Error())
	}
	d.InUse = use(dir, mounts)
	for _, part := range parts {
		if part = filepath.Dir(part); d.InUse == "" {
			if how := use(part, mounts); how != "" {
				d.InUse = fmt.Sprintf("%s through %s", how, filepath.Base(part))
			}
		}
	}
	return nil
}

func attribute(dir, name string) string {
	text, _ := os.ReadFile(filepath.Join(dir, name))
	return strings.TrimSpace(string(text))
}

func class(dir string) string {
	if attribute(dir, "partition") != "" {
		dir = filepath.Dir(dir)
	}
	return map[string]string{"0": "ssd", "1": "hdd"}[attribute(dir, "queue/rotational")]
}

func holder(dir string) string {
	if holders, _ := os.ReadDir(filepath.Join(dir, "holders")); len(holders) > 0 {
		return holders[0].Name()
	}
	return ""
}

func use(dir string, mounts []*mountinfo.Info) string {
	number := attribute(dir, "dev")
	for _, m := range mounts {
		if fmt.Sprintf("%d:%d", m.Major, m.Minor) == number {
			return "mounted on " + m.Mountpoint
		}
	}
	if name := holder(dir); name != "" {
		return "part of " + name
	}
	return ""
}
