//go:build linux

package main

import (
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

func TestInterruptedPutLeavesTheOldObject(t *testing.T) {
	t.Parallel()
	l := startLab(t, "--mons", "1")
	const size = 9 << 20
	l.feed(stream("old", size), "put", "p/o", "-")
	for _, c := range []struct {
		signal  syscall.Signal
		status  int
		message string
	}{{syscall.SIGINT, 1, "interrupted"}, {syscall.SIGTERM, 1, "interrupted"}, {syscall.SIGKILL, -1, ""}} {
		put := l.command("put", "p/o", "-")
		input, err := put.StdinPipe()
		must(t, err)
		l.start(put)
		_, err = input.Write(content("new", 14<<20))
		must(t, err)
		must(t, put.Process.Signal(c.signal))
		l.exits(put, c.status, c.message)
		l.verify("p/o", "old", size)
	}
	if names := l.run("ls", "p"); names != "o\n" {
		t.Errorf("the pool holds %q", names)
	}

	// A reader that has stopped reading does not keep a get from ending.
	get := l.command("get", "p/o", "-")
	output, err := get.StdoutPipe()
	must(t, err)
	l.start(get)
	_, err = io.ReadFull(output, make([]byte, 1))
	must(t, err)
	must(t, get.Process.Signal(os.Interrupt))
	l.exits(get, 1, "interrupted")
}

func TestTimeoutCountsOnlyTheClustersSilence(t *testing.T) {
	t.Parallel()
	l := startLab(t, "--mons", "1")
	const timeout = 4 * time.Second
	put := l.command("put", "p/o", "-", "--timeout", timeout.String())
	input, err := put.StdinPipe()
	must(t, err)
	l.start(put)
	data := content("slow", 1<<20)
	_, err = input.Write(data[:len(data)/2])
	must(t, err)
	time.Sleep(timeout + time.Second/2)
	_, err = input.Write(data[len(data)/2:])
	must(t, err)
	must(t, input.Close())
	l.exits(put, 0, "")
	l.verify("p/o", "slow", 1<<20)
}

// A get that fails half-way is made from an object whose head can be read, and
// some of whose parts cannot.
func TestFailedGetLeavesTheFile(t *testing.T) {
	variation(t)
	t.Parallel()
	l := newLab(t)
	l.run("lab", "up", l.dir, "--mons", "1", "--osds", "2", "--osd-size", "256M")
	l.run("pool", "create", "p", "--size", "1", "--pgs", "64")
	l.feed(stream("o", 96<<20), "put", "p/o", "-")
	_, pool := l.connect("p")
	at, err := pool.Locate("o")
	must(t, err)
	l.run("lab", "stop", l.dir, osds[1-at.Primary])

	dir := t.TempDir()
	path := filepath.Join(dir, "file")
	must(t, os.WriteFile(path, []byte("precious"), 0o644))
	files := func() int {
		entries, err := os.ReadDir(dir)
		must(t, err)
		return len(entries)
	}
	check := func() {
		t.Helper()
		if got, err := os.ReadFile(path); err != nil || string(got) != "precious" || files() != 1 {
			t.Fatalf("the file holds %d bytes (%v), and its folder %d files", len(got), err, files())
		}
	}

	get := l.command("get", "p/o", path)
	l.start(get)
	eventually(t, "the download to begin", func() bool { return files() == 2 })
	must(t, get.Process.Signal(os.Interrupt))
	l.exits(get, 1, "interrupted")
	check()

	l.fails("no progress for 1s", "get", "p/o", path, "--timeout", "1s")
	check()
}
