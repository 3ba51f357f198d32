//go:build soak && linux && amd64

package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/vmlab"
)

// TestSoakMap runs testdata/map-guest.sh as the init of an emulated machine, so
// that it needs no NBD driver here and can harm no device. The kernel is Debian's
// linux-image-cloud-amd64: installed, or unpacked in $SHOAL_TEST_KERNEL.
func TestSoakMap(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Minute) // The guest gives up sooner, and says more.
	defer cancel()
	l := &testLab{t: t, ctx: ctx}
	script, err := os.ReadFile("testdata/map-guest.sh")
	must(t, err)
	image, err := vmlab.BuildImage(ctx, t.TempDir(), vmlab.Contents{KernelRoot: os.Getenv(vmlab.KernelEnv), Files: map[string][]byte{"init": script}})
	must(t, err)

	qemu := l.toolCommand(vmlab.QEMU, append(image.Args(), "-serial", "stdio")...)
	var console strings.Builder
	qemu.Stdout = io.MultiWriter(&console, t.Output())
	qemu.Stderr = qemu.Stdout
	if err := qemu.Run(); err != nil || !strings.Contains(console.String(), "the guest passed") {
		t.Fatalf("the guest failed: %v", cmp.Or(err, errors.New("see its console")))
	}
}
