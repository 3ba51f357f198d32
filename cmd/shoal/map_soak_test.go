//go:build soak && linux && amd64

package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// TestSoakMap runs testdata/map-guest.sh as the init of an emulated machine, so
// that it needs no NBD driver here and can harm no device. The kernel is Debian's
// linux-image-cloud-amd64: installed, or unpacked in $SHOAL_TEST_KERNEL.
func TestSoakMap(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Minute) // The guest gives up sooner, and says more.
	defer cancel()
	l := &testLab{t: t, ctx: ctx}
	root := cmp.Or(os.Getenv("SHOAL_TEST_KERNEL"), "/")
	kernels, err := filepath.Glob(filepath.Join(root, "boot/vmlinuz-*-cloud-amd64"))
	if len(kernels) == 0 {
		t.Fatalf("no kernel in %s (%v); scripts/test-kernel DIR fetches one for SHOAL_TEST_KERNEL=DIR", root, err)
	}
	release := strings.TrimPrefix(filepath.Base(kernels[0]), "vmlinuz-")
	modules, _ := filepath.Glob(filepath.Join(root, "lib/modules", release, "kernel/drivers/block/nbd.ko*"))
	if len(modules) == 0 {
		t.Fatalf("the kernel %s has no nbd.ko", release)
	}
	busybox, err := exec.LookPath("busybox")
	must(t, err)

	guest, initrd := t.TempDir(), filepath.Join(t.TempDir(), "initrd")
	build := l.toolCommand("go", "build", "-ldflags=-s", "-o", filepath.Join(guest, "bin/shoal"), ".")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	l.tool("cp", busybox, filepath.Join(guest, "bin"))
	l.tool("cp", modules[0], guest)
	l.tool("install", "testdata/map-guest.sh", filepath.Join(guest, "init"))
	l.tool("sh", "-c", `cd "$0" && find . | busybox cpio -o -H newc >"$1"`, guest, initrd)

	qemu := l.toolCommand("qemu-system-x86_64", "-accel", "tcg", "-m", "2G", "-nodefaults", "-nic", "none", "-display", "none",
		"-serial", "stdio", "-no-reboot", "-kernel", kernels[0], "-initrd", initrd,
		"-append", "console=ttyS0 loglevel=1 panic=-1 mitigations=off no_timer_check cryptomgr.notests init_on_alloc=0")
	var console strings.Builder
	qemu.Stdout = io.MultiWriter(&console, t.Output())
	qemu.Stderr = qemu.Stdout
	if err := qemu.Run(); err != nil || !strings.Contains(console.String(), "the guest passed") {
		t.Fatalf("the guest failed: %v", cmp.Or(err, errors.New("see its console")))
	}
}
