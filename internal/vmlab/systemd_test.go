//go:build soak && system && linux && amd64

package vmlab

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// TestVMSystemd installs the .deb on a Debian with real systemd and udev, which is
// the only way to learn that the daemons can work within their units' limits.
func TestVMSystemd(t *testing.T) {
	debian := os.Getenv("SHOAL_TEST_DEBIAN")
	if debian == "" {
		t.Fatal(`set SHOAL_TEST_DEBIAN=DIR after "debootstrap --variant=minbase --include=systemd,udev,dbus bookworm DIR"`)
	}
	l := newLab(t)
	vm := l.VMs[0]
	vm.Root = filepath.Join(t.TempDir(), "root")
	l.must(run(exec.CommandContext(l.ctx, "cp", "-a", debian+"/.", vm.Root)))
	l.must(run(exec.CommandContext(l.ctx, "make", "-C", "../..", "dist", "ARCHES=amd64", "DIST="+filepath.Join(vm.Root, "dist"))))
	l.must(vm.PowerOn(l.ctx))

	const units = " shoal-mon.service shoal-osd@0.service"
	pids := func() []string {
		t.Helper()
		return strings.Fields(l.sh(vm, "shoal wait; systemctl show --property=MainPID --value"+units))
	}
	l.step("install")
	l.sh(vm, `dpkg --install /dist/*.deb
		shoal cluster init
		shoal osd add /dev/vdb`)
	first := pids()
	for _, pid := range first {
		l.sh(vm, `cd /proc/`+pid+`; cat status
			[ "$(stat -c %U .)" = shoal ]
			grep -q '^Seccomp:.2' status
			grep -q '^CapBnd:.0*$' status`)
	}

	l.step("an upgrade restarts nothing")
	l.sh(vm, "dpkg --install /dist/*.deb")
	if now := pids(); len(now) != 2 || now[0] != first[0] || now[1] != first[1] {
		t.Fatalf("the daemons were %v, and are %v", first, now)
	}

	l.step("the daemons take up the new program")
	l.sh(vm, "shoal cluster restart")
	for _, pid := range pids() {
		l.sh(vm, "[ $(readlink /proc/"+pid+"/exe) = /usr/bin/shoal ]")
	}

	// A restart would have waited for ever beside a pool with one copy.
	l.sh(vm, "shoal pool create p --size 1 --pgs 4; shoal put p/file /bin/bash")
	const read = "shoal get p/file - | cmp - /bin/bash"

	l.step("killed daemons come back")
	l.sh(vm, "systemctl kill --signal=KILL"+units)
	l.sh(vm, read)

	l.step("they start at boot, and udev gives them the disk")
	l.sh(vm, "sync") // For dpkg's and systemctl's sake.
	l.must(vm.PowerOff(l.ctx))
	l.must(vm.PowerOn(l.ctx))
	l.sh(vm, read)

	l.step("a purge stops them, and keeps the data")
	l.sh(vm, `dpkg --purge shoal
		if systemctl is-active`+units+`; then exit 1; fi
		dpkg --install /dist/*.deb
		shoal node start`)
	l.sh(vm, read)
}
