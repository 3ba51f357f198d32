//go:build linux

package main

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/shoal-storage/shoal/rbd"
)

// halfWay starts a command and gives it input, but not the end of that.
func (l *testLab) halfWay(input []byte, args ...string) (*exec.Cmd, io.Closer) {
	l.t.Helper()
	cmd := l.command(args...)
	stdin, err := cmd.StdinPipe()
	must(l.t, err)
	l.start(cmd)
	_, err = stdin.Write(input)
	must(l.t, err)
	return cmd, stdin
}

func (l *testLab) imageIs(spec string, want []byte) {
	l.t.Helper()
	if got := l.run("rbd", "export", spec, "-"); got != string(want) {
		l.t.Fatalf("%s has %d bytes that are not the %d expected", spec, len(got), len(want))
	}
}

// followAdvice has an import refused in dir, and runs the command that the error gives.
func (l *testLab) followAdvice(dir, file, spec, format string) {
	l.t.Helper()
	cmd := l.command("rbd", "import", "--", file, spec)
	cmd.Dir = dir
	l.start(cmd)
	l.exits(cmd, 1, "the input is in "+format+" format")
	message := cmd.Stderr.(*bytes.Buffer).String()
	shell := exec.CommandContext(l.ctx, "bash", "-o", "pipefail", "-c", strings.Split(message, "\n")[2])
	shell.Dir, shell.Env = dir, cmd.Env
	if out, err := shell.CombinedOutput(); err != nil || strings.Contains(message, "\x1b") {
		l.t.Fatalf("following %q: %v: %s", message, err, out)
	}
}

func TestImageTransfers(t *testing.T) {
	t.Parallel()
	lab := startLab(t, "--mons", "1")
	run := func(name string, test func(*testing.T, *testLab)) {
		t.Run(name, func(t *testing.T) { test(t, &testLab{t, lab.ctx, lab.dir}) })
	}
	run("sparse files", testSparseImageFiles)
	run("interrupted import", testInterruptedImageImport)
	run("killed import-diff", testKilledImportDiff)
	run("advice", testImportAdvice)
	run("owner", testImageOwnerCommands)
	run("terminal", testImagesOnATerminal)
}

// Reading the holes of this file would outlast the test's patience.
func testSparseImageFiles(t *testing.T, l *testLab) {
	const size, far = 6 << 40, 5<<40 + 123
	in, out := filepath.Join(t.TempDir(), "in"), filepath.Join(t.TempDir(), "out")
	want := content("sparse", 100_000)
	f, err := os.Create(in)
	must(t, err)
	_, err = f.WriteAt(want, far)
	must(t, errors.Join(err, f.Truncate(size), f.Close()))
	l.run("rbd", "import", in, "p/sparse")
	l.run("rbd", "export", "p/sparse", out)
	f, err = os.Open(out)
	must(t, err)
	defer f.Close()
	info, err := f.Stat()
	must(t, err)
	got := make([]byte, len(want))
	_, err = f.ReadAt(got, far)
	must(t, err)
	if used := info.Sys().(*syscall.Stat_t).Blocks * 512; info.Size() != size || used > 1<<20 || !bytes.Equal(got, want) {
		t.Errorf("the export has %d bytes and takes %d; its data is right: %v", info.Size(), used, bytes.Equal(got, want))
	}
}

func testInterruptedImageImport(t *testing.T, l *testLab) {
	data := content("import", 5<<20)
	for _, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL, syscall.SIGKILL} {
		cmd, _ := l.halfWay(data, "rbd", "import", "-", "p/half")
		must(t, cmd.Process.Signal(sig))
		if sig == syscall.SIGINT {
			l.exits(cmd, 1, "interrupted")
		} else {
			l.exits(cmd, -1, "")
		}
		ls := l.command("rbd", "ls", "p")
		names, err := ls.Output()
		must(t, err)
		noted := strings.Contains(ls.Stderr.(*bytes.Buffer).String(), "shoal rbd rm p/half")
		if strings.Contains(string(names), "half") || noted != (sig == syscall.SIGKILL) {
			t.Fatalf("after %v, ls gives %q and %q", sig, names, ls.Stderr)
		}
	}
	l.run("rbd", "rm", "p/half", "--yes")
	l.feed(bytes.NewReader(data[:100]), "rbd", "import", "-", "p/half")
	l.imageIs("p/half", data[:100])
}

func testKilledImportDiff(t *testing.T, l *testLab) {
	before := content("before", 5<<20)
	l.feed(bytes.NewReader(before), "rbd", "import", "-", "p/source")
	l.run("rbd", "snap", "create", "p/source@one")
	l.run("rbd", "cp", "p/source", "p/target")
	l.run("rbd", "snap", "create", "p/target@one")
	l.run("rbd", "resize", "p/source", "--size", "4500k", "--allow-shrink")
	l.run("rbd", "bench", "p/source", "--io-pattern", "seq", "--io-size", "500k", "--io-total", "4500k", "--duration", "1h", "--yes")
	l.run("rbd", "snap", "create", "p/source@two")
	diff := []byte(l.run("rbd", "export-diff", "--from-snap", "one", "p/source@two", "-"))

	cmd, stdin := l.halfWay(diff[:len(diff)-1], "rbd", "import-diff", "-", "p/target")
	must(t, stdin.Close())
	l.exits(cmd, 1, "truncated")
	l.imageIs("p/target", before)

	cmd, _ = l.halfWay(diff[:len(diff)-1], "rbd", "import-diff", "-", "p/target")
	must(t, cmd.Process.Kill())
	l.exits(cmd, -1, "")
	l.imageIs("p/target", before)
	l.run("rbd", "release", "p/target")
	l.imageIs("p/target", before)

	l.feed(bytes.NewReader(diff), "rbd", "import-diff", "-", "p/target")
	l.imageIs("p/target@two", []byte(l.run("rbd", "export", "p/source", "-")))
}

func testImportAdvice(t *testing.T, l *testLab) {
	dir, disk := t.TempDir(), content("advice", 1000)
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := w.Write(disk)
	must(t, errors.Join(err, w.Close()))
	for file, spec := range map[string]string{"-it's $HOME; `x`.gz": "p/it's $a", "a\x1b[2J\n'\xff.gz": "p/b"} {
		must(t, os.WriteFile(filepath.Join(dir, file), packed.Bytes(), 0o600))
		l.followAdvice(dir, file, spec, "gzip")
		l.imageIs(spec, disk)
	}
	qcow2 := []byte("QFI\xfb\x00\x00\x00\x03 and so on")
	cmd, stdin := l.halfWay(qcow2, "rbd", "import", "-", "p/qcow")
	must(t, stdin.Close())
	l.exits(cmd, 1, "qemu-img convert -f qcow2 -O raw FILE disk.raw && shoal rbd import disk.raw p/qcow")
	l.feed(bytes.NewReader(qcow2), "rbd", "import", "-", "p/qcow", "--raw")
	l.imageIs("p/qcow", qcow2)
}

func testImageOwnerCommands(t *testing.T, l *testLab) {
	l.run("rbd", "create", "p/held", "--size", "1M")
	_, pool := l.connect("p")
	img, err := rbd.Open(l.ctx, pool, "held", rbd.OwnerLabel("a \x1b[2J test"))
	must(t, err)
	defer img.Close()
	if status := l.run("rbd", "status", "p/held"); !strings.Contains(status, `a \x1b[2J test`) || !strings.Contains(status, "yes") {
		t.Errorf("the status is %q", status)
	}
	rm := l.command("rbd", "rm", "p/held", "--yes")
	l.start(rm)
	l.exits(rm, 1, "shoal rbd release p/held")
	l.run("rbd", "release", "p/held")
	if _, err := img.WriteAt([]byte{1}, 0); !errors.Is(err, rbd.ErrNotOwner) {
		t.Errorf("a write after the release gives %v", err)
	}
	if status := l.run("rbd", "status", "p/held", "--json"); !strings.Contains(status, `"owner": null`) {
		t.Errorf("the status is %q", status)
	}
}

func testImagesOnATerminal(t *testing.T, l *testLab) {
	upload := l.command("rbd", "import", "-", "p/shown")
	stdin, err := upload.StdinPipe()
	must(t, err)
	term := l.onTerminal(upload)
	_, err = stdin.Write(make([]byte, 8<<20))
	must(t, err)
	term.await("8.0 MiB")
	must(t, stdin.Close())
	l.exits(upload, 0, "")

	export := l.command("rbd", "export", "p/shown", "-")
	l.onTerminal(export).await("the output is a terminal")
	l.exits(export, 1, "")

	// The answer holds only for the image that the question was about.
	rm := l.command("rbd", "rm", "p/shown")
	term = l.onTerminal(rm)
	term.await("[y/N]")
	l.run("rbd", "rename", "p/shown", "p/other")
	l.run("rbd", "create", "p/shown", "--size", "1M")
	term.press("y\n")
	l.exits(rm, 1, "")
	term.await("replaced by another")

	rm = l.command("rbd", "rm", "p/shown")
	term = l.onTerminal(rm)
	term.await("image p/shown (1 MiB, 0 snapshots)")
	term.press("y\n")
	l.exits(rm, 0, "")
}
