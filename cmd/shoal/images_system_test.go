//go:build system && linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/shoal-storage/shoal/internal/diffstream"
)

func TestSystemImageFormatsAndDevices(t *testing.T) {
	l, dir := startLab(t, "--mons", "1"), t.TempDir()
	disk := slices.Concat(content("disk", 300<<10), make([]byte, 1<<20), content("end", 724<<10))
	raw := filepath.Join(dir, "my disk.raw") // The name that the advice must not overwrite.
	must(t, os.WriteFile(raw, disk, 0o600))
	kept, err := os.Stat(raw)
	must(t, err)
	for i, c := range [][]string{
		{"qcow2", "qcow2"}, {"qcow", "qcow"}, {"qed", "qed"}, {"vhdx", "vhdx"}, {"vdi", "vdi"}, {"parallels", "parallels"},
		{"vmdk", "vmdk"}, {"vmdk", "vmdk", "-o", "subformat=monolithicFlat"}, {"vmdk", "vmdk", "-o", "subformat=streamOptimized"},
		{"VHD", "vpc", "-o", "force_size=on"}, {"VHD", "vpc", "-o", "force_size=on,subformat=fixed"},
	} {
		file, spec := fmt.Sprint("my disk.", i), fmt.Sprint("p/", i)
		l.tool("qemu-img", slices.Concat([]string{"convert", "-f", "raw", "-O"}, c[1:], []string{raw, filepath.Join(dir, file)})...)
		converted, err := os.ReadFile(filepath.Join(dir, file))
		must(t, err)
		piped := l.command("rbd", "import", "-", spec)
		piped.Stdin = bytes.NewReader(converted)
		l.start(piped)
		l.exits(piped, 1, "qemu-img convert -f "+c[1])
		l.followAdvice(dir, file, spec, c[0])
		l.imageIs(spec, disk)
	}
	if now, err := os.Stat(raw); err != nil || !now.ModTime().Equal(kept.ModTime()) {
		t.Errorf("the advice overwrote a file: %v", err)
	}

	if os.Geteuid() != 0 {
		t.Skip("a loop device needs root")
	}
	backing, old := filepath.Join(dir, "device"), content("old", len(disk))
	must(t, os.WriteFile(backing, old, 0o600))
	device := strings.TrimSpace(l.tool("losetup", "--find", "--show", backing))
	defer l.tool("losetup", "--detach", device)
	l.run("rbd", "create", "p/large", "--size", "3M")
	large := l.command("rbd", "export", "p/large", device)
	l.start(large)
	l.exits(large, 1, "use a larger one")
	l.run("rbd", "import", device, "p/old")
	l.imageIs("p/old", old)
	l.run("rbd", "export", "p/0", device)
	if got, err := os.ReadFile(backing); err != nil || !bytes.Equal(got, disk) {
		t.Errorf("the device does not hold the image: %v", err)
	}
}

// rbdTool is the rbd command of Ceph or of Shoal, which take the same arguments.
type rbdTool struct {
	name, pool string
	run        func(stdin []byte, args ...string) []byte
}

// startCeph runs a monitor and one OSD on loopback until the test ends, or its process does.
func startCeph(l *testLab) rbdTool {
	t, dir := l.t, shortDir(l.t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	port := listener.Addr().(*net.TCPAddr).Port
	must(t, listener.Close())
	script, err := filepath.Abs("../../scripts/ceph-cluster")
	must(t, err)
	down := exec.Command("sh", "-c", `read -r _; exec "$0" down "$1"`, script, dir)
	lifeline, err := down.StdinPipe()
	must(t, err)
	must(t, down.Start())
	t.Cleanup(func() { must(t, errors.Join(lifeline.Close(), down.Wait())) })

	run := func(stdin []byte, name string, args ...string) []byte {
		t.Helper()
		var stderr bytes.Buffer
		cmd := exec.CommandContext(l.ctx, name, args...)
		cmd.Env = append(os.Environ(), "CEPH_CONF="+filepath.Join(dir, "ceph.conf"), fmt.Sprint("PORT=", port), fmt.Sprint("OSD_BYTES=", 2<<30))
		cmd.Stdin, cmd.Stderr, cmd.WaitDelay = bytes.NewReader(stdin), &stderr, patience
		out, err := cmd.Output()
		if err != nil {
			t.Fatalf("%q: %v: %s", cmd.Args, err, &stderr)
		}
		return out
	}
	run(nil, script, "up", dir, "1")
	return rbdTool{"Ceph", "bench/", func(stdin []byte, args ...string) []byte { return run(stdin, "rbd", args...) }}
}

// imageEdit is a new size, and then writes and discards as offset and length.
type imageEdit struct {
	size             int
	writes, discards [][2]int
}

// apply makes the edit through a diff without snapshots, since neither command has another way to write.
func (e imageEdit) apply(t *testing.T, tool rbdTool, image string, model []byte) []byte {
	model = append(slices.Clone(model), make([]byte, e.size)...)[:e.size]
	tool.run(nil, "snap", "create", image+"@scratch")
	var stream bytes.Buffer
	w := diffstream.NewWriter(&stream, diffstream.Header{From: "scratch", Size: int64(e.size)})
	for _, r := range e.writes {
		copy(model[r[0]:], content(fmt.Sprint(image, r), r[1]))
		must(t, w.Data(int64(r[0]), model[r[0]:][:r[1]]))
	}
	for _, r := range e.discards {
		clear(model[r[0]:][:r[1]])
		must(t, w.Zero(int64(r[0]), int64(r[1])))
	}
	must(t, w.End())
	tool.run(stream.Bytes(), "import-diff", "-", image)
	tool.run(nil, "snap", "rm", image+"@scratch")
	return model
}

// migrate builds a history with one tool, and rebuilds it from diffs with the other.
func migrate(t *testing.T, from, to rbdTool) {
	const m = 1 << 20
	var model []byte
	history := func(name string, edits ...imageEdit) {
		source, target := from.pool+name, to.pool+"from-"+name
		to.run(nil, "create", target, "--size", "1M")
		var since []string
		for i, edit := range edits {
			model = edit.apply(t, from, source, model)
			snap := fmt.Sprint("s", i)
			from.run(nil, "snap", "create", source+"@"+snap)
			to.run(from.run(nil, slices.Concat([]string{"export-diff"}, since, []string{source + "@" + snap, "-"})...), "import-diff", "-", target)
			if !bytes.Equal(to.run(nil, "export", target+"@"+snap, "-"), model) {
				t.Fatalf("%s did not rebuild %s@%s from the diffs of %s", to.name, source, snap, from.name)
			}
			since = []string{"--from-snap", snap}
		}
	}
	from.run(nil, "create", from.pool+"disk", "--size", "1M")
	history("disk",
		imageEdit{size: 12 * m, writes: [][2]int{{100, 5000}, {3 * m, 6 * m}, {12*m - 1, 1}}},
		imageEdit{size: 18*m + 512, writes: [][2]int{{4097, 3}, {17 * m, m}}, discards: [][2]int{{200, 100}, {4 * m, 4 * m}, {8*m + 4096, 64 << 10}}},
		imageEdit{size: 8*m + 300<<10, writes: [][2]int{{5 * m, 1000}}},
		imageEdit{size: 20 * m, writes: [][2]int{{13 * m, 4096}}})
	from.run(nil, "snap", "protect", from.pool+"disk@s3")
	from.run(nil, "clone", from.pool+"disk@s3", from.pool+"clone")
	history("clone",
		imageEdit{size: 20 * m, writes: [][2]int{{3*m + 10, 100}, {16 * m, 100}}},
		imageEdit{size: 22 * m, writes: [][2]int{{13*m + 100, 10}, {21 * m, 100}}, discards: [][2]int{{3*m + 8192, 128 << 10}}})
}

func TestSystemCephDiffs(t *testing.T) {
	l := startLab(t, "--mons", "1")
	ceph := startCeph(l)
	shoal := rbdTool{"Shoal", "p/", func(stdin []byte, args ...string) []byte {
		if args[0] == "snap" && args[1] == "rm" {
			args = append(args, "--yes")
		}
		return []byte(l.feed(bytes.NewReader(stdin), append([]string{"rbd"}, args...)...))
	}}
	migrate(t, shoal, ceph)
	migrate(t, ceph, shoal)

	// Ceph writes version 2 only inside its format 2, as one diff for each snapshot.
	whole := ceph.run(nil, "export", "--export-format", "2", "bench/disk", "-")
	refused := l.command("rbd", "import", "-", "p/v2")
	refused.Stdin = bytes.NewReader(whole)
	l.start(refused)
	l.exits(refused, 1, "--export-format 1")
	banner := []byte("rbd diff v2\n")
	shoal.run(nil, "create", "p/v2", "--size", "1M")
	for _, diff := range bytes.Split(whole, banner)[1:] {
		shoal.run(slices.Concat(banner, diff), "import-diff", "-", "p/v2")
	}
	l.imageIs("p/v2", ceph.run(nil, "export", "bench/disk", "-"))
}
