//go:build linux && system

package packaging_test

import (
	"debug/elf"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
)

func TestSystemDeb(t *testing.T) {
	t.Parallel()
	dist := t.TempDir()
	run(t, "..", nil, "make", "dist", "DIST="+dist, "ARCHES="+runtime.GOARCH, "VERSION=1.2.3-rc1")
	if sums := run(t, dist, nil, "sha256sum", "--check", "SHA256SUMS"); strings.Count(sums, "OK") != 2 {
		t.Errorf("the sums cover %q; want the binary and the package", sums)
	}
	binary, err := elf.Open(filepath.Join(dist, "shoal_1.2.3-rc1_linux_"+runtime.GOARCH))
	if err != nil {
		t.Fatal(err)
	}
	defer binary.Close()
	if slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		t.Error("the binary is not static")
	}

	script, err := os.ReadFile("testdata/install.sh")
	if err != nil {
		t.Fatal(err)
	}
	deb := filepath.Join(dist, "shoal_1.2.3-rc1_"+runtime.GOARCH+".deb")
	t.Log(run(t, t.TempDir(), nil, "unshare", "--mount", "--net", "--pid", "--kill-child", "sh", "-ec", throwAwayRoot, deb, string(script)))
}

// throwAwayRoot runs the script $1 on a copy-on-write view of this system, which
// has the package $0, and no disks, network or services.
const throwAwayRoot = `
mount -t tmpfs scratch "$PWD"
cd "$PWD"
mkdir upper work root
mount -t overlay -o lowerdir=/,upperdir=upper,workdir=work overlay root
mount -t proc proc root/proc
for dir in dev run tmp; do mount -t tmpfs $dir root/$dir; done
cp -a /dev/null /dev/zero /dev/urandom root/dev
ln -s /proc/self/fd root/dev/fd
cp "$0" root/tmp/shoal.deb
ip link set lo up
exec env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin chroot root bash -c "$1"
`
