package disks

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// describe adds what the kernel knows. All of it is advice: claiming the device
// is what keeps one in use from being written.
func (d *Disk) describe(info fs.FileInfo) {
	stat := info.Sys().(*syscall.Stat_t)
	number := stat.Rdev
	if d.File {
		number = stat.Dev
	} else if info.Mode().Type() != fs.ModeDevice {
		return
	}
	dir, err := filepath.EvalSymlinks(fmt.Sprintf("/sys/dev/block/%d:%d", unix.Major(number), unix.Minor(number)))
	if err != nil {
		return
	}
	if d.Class = class(dir); d.File {
		return
	}
	sectors, _ := strconv.ParseInt(attribute(dir, "size"), 10, 64)
	d.Size, d.held = 512*sectors, holder(dir) != ""
	mounts, _ := os.ReadFile("/proc/self/mountinfo")
	d.InUse = use(dir, string(mounts))
	parts, _ := filepath.Glob(filepath.Join(dir, "*", "partition"))
	d.sys, d.split = dir, len(parts) > 0
	for _, part := range parts {
		if part = filepath.Dir(part); d.InUse == "" {
			if how := use(part, string(mounts)); how != "" {
				d.InUse = fmt.Sprintf("%s through %s", how, filepath.Base(part))
			}
		}
	}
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

var unescapeMount = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

func use(dir, mounts string) string {
	number := attribute(dir, "dev")
	for line := range strings.Lines(mounts) {
		if f := strings.Fields(line); len(f) > 4 && f[2] == number {
			return "mounted on " + unescapeMount.Replace(f[4])
		}
	}
	if name := holder(dir); name != "" {
		return "part of " + name
	}
	return ""
}
