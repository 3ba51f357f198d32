//go:build linux

package vmlab

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// KernelEnv names a folder that scripts/test-kernel has filled.
const KernelEnv = "SHOAL_TEST_KERNEL"

// drivers is in the order of loading. A kernel may have some of them built in.
var drivers = []string{"virtio_ring", "virtio", "virtio_pci_legacy_dev", "virtio_pci_modern_dev", "virtio_pci",
	"virtio_blk", "failover", "net_failover", "virtio_net", "nbd"}

// Image is what a guest boots.
type Image struct{ Kernel, Initrd string }

func imageIn(dir string) Image {
	return Image{filepath.Join(dir, "kernel"), filepath.Join(dir, "initrd")}
}

// Contents says what an image has beside busybox and shoal.
type Contents struct {
	// KernelRoot is where linux-image-cloud-amd64 is installed or unpacked. Empty is /.
	KernelRoot string
	// Files are made executable, by their paths in the guest. One must be "init".
	Files map[string][]byte
	// Programs of this machine go to /usr/bin, with their libraries.
	Programs []string
}

// BuildImage writes an image into dir, with a shoal built from the module around
// the working directory. The drivers are in /drivers, named in the order of loading.
func BuildImage(ctx context.Context, dir string, c Contents) (Image, error) {
	root, err := os.MkdirTemp("", "shoal-guest")
	if err != nil {
		return Image{}, err
	}
	defer func() { _ = os.RemoveAll(root) }() // It is only a temporary folder.
	kernel, err := addDrivers(root, cmp.Or(c.KernelRoot, "/"))
	if err != nil {
		return Image{}, err
	}
	busybox, err := findTool("busybox")
	if err != nil {
		return Image{}, err
	}
	err = errors.Join(os.Chmod(root, 0o755), addProgram(ctx, root, busybox, "bin"))
	for _, name := range c.Programs {
		path, missing := findTool(name)
		if missing != nil {
			return Image{}, missing
		}
		err = errors.Join(err, addProgram(ctx, root, path, "usr/bin"))
	}
	for path, data := range c.Files {
		err = errors.Join(err, install(filepath.Join(root, path), data))
	}
	if err != nil {
		return Image{}, err
	}
	build := exec.CommandContext(ctx, "go", "build", "-trimpath", "-ldflags=-s", "-o", filepath.Join(root, "bin/shoal"),
		"github.com/shoal-storage/shoal/cmd/shoal")
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH=amd64")
	if err := run(build); err != nil {
		return Image{}, err
	}
	image := imageIn(dir)
	pack := exec.CommandContext(ctx, "sh", "-c", `(cd "$0" && chmod -R a+rX . && find . | "$1" cpio -o -H newc -R 0:0) >"$2"`, root, busybox, image.Initrd)
	return image, errors.Join(run(pack), copyFile(image.Kernel, kernel))
}

// addDrivers returns the kernel that they belong to.
func addDrivers(root, kernelRoot string) (kernel string, err error) {
	kernels, _ := fs.Glob(os.DirFS(kernelRoot), "boot/vmlinuz-*-cloud-amd64") // The pattern is sound.
	if len(kernels) == 0 {
		return "", fmt.Errorf("there is no cloud kernel in %s; scripts/test-kernel DIR fetches one for %s=DIR", kernelRoot, KernelEnv)
	}
	release, found := strings.TrimPrefix(kernels[0], "boot/vmlinuz-"), 0
	err = filepath.WalkDir(filepath.Join(kernelRoot, "lib/modules", release), func(path string, d fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		name, _, module := strings.Cut(d.Name(), ".ko")
		i := slices.Index(drivers, name)
		if !module || i < 0 {
			return nil
		}
		if name == "nbd" || name == "virtio_net" {
			found++
		}
		return copyFile(filepath.Join(root, "drivers", fmt.Sprintf("%02d-%s", i, d.Name())), path)
	})
	if err == nil && found < 2 {
		err = fmt.Errorf("the kernel in %s lacks nbd.ko or virtio_net.ko; run scripts/test-kernel again", kernelRoot)
	}
	return filepath.Join(kernelRoot, kernels[0]), err
}

var library = regexp.MustCompile(`(/\S+) \(0x`)

func addProgram(ctx context.Context, root, path, dir string) error {
	err := copyFile(filepath.Join(root, dir, filepath.Base(path)), path)
	needs, _ := exec.CommandContext(ctx, "ldd", path).Output() // It fails for a static program.
	for _, m := range library.FindAllStringSubmatch(string(needs), -1) {
		err = errors.Join(err, copyFile(filepath.Join(root, m[1]), m[1]))
	}
	return err
}

// findTool also looks where Debian keeps what only root has on its $PATH.
func findTool(name string) (string, error) {
	for _, try := range []string{name, "/sbin/" + name} {
		if path, err := exec.LookPath(try); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is not installed; guests need the packages qemu-system-x86, busybox-static and e2fsprogs", name)
}

func run(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", cmd.Args[0], err, bytes.TrimSpace(out))
	}
	return nil
}

func copyFile(to, from string) error {
	data, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return install(to, data)
}

func install(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o755)
}

// QEMU is the emulator that Args are for.
const QEMU = "qemu-system-x86_64"

// Args describe a machine that boots the image and has no devices, not even the
// serial port for its console. It is emulated, and so needs no privilege.
func (i Image) Args(kernelArgs ...string) []string {
	return []string{"-accel", "tcg", "-m", "2G", "-nodefaults", "-nic", "none", "-display", "none", "-no-reboot",
		"-kernel", i.Kernel, "-initrd", i.Initrd, "-append",
		"console=ttyS0 loglevel=1 panic=-1 mitigations=off no_timer_check cryptomgr.notests init_on_alloc=0 " + strings.Join(kernelArgs, " ")}
}
