//go:build linux && system

package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shoal-storage/shoal/internal/namespaces"
	"github.com/shoal-storage/shoal/librados"
)

func TestSystemFSFullPool(t *testing.T) {
	l := newLab(t)
	l.run("lab", "up", l.dir, "--osd-size", "256M", "--mons", "1", "--osds", "1")
	l.run("pool", "create", "one", "--size", "1", "--pgs", "4")
	m := l.mountAt("one", t.TempDir())
	data := content("full", 16<<20)
	var err error
	n := 0
	for ; n < 32 && err == nil; n++ {
		err = os.WriteFile(m.path(fmt.Sprint(n)), data, 0o644)
	}
	wantFailure(t, "fill the pool", err, unix.ENOSPC)
	wantFile(t, m.path(fmt.Sprint(n-2)), data)

	// A program that never gets to close its file cannot hear of the loss, so the mount tells.
	other := l.mountAt("one", t.TempDir(), "--takeover=2s")
	unclosed := keepOpen(t, other.path("0"), os.O_APPEND)
	for err = nil; err == nil && n < 64; n++ {
		_, err = unclosed.Write(data)
	}
	wantFailure(t, "append", err, unix.ENOSPC)
	other.signal(syscall.SIGTERM)
	other.exits(1, "may be lost")
	l.cleanFiles("one")
	for i := range 4 {
		must(t, os.Remove(m.path(fmt.Sprint(i))))
	}
	must(t, os.WriteFile(m.path("again"), data, 0o644))
	wantFile(t, m.path("again"), data)
	m.unmount()
	l.cleanFiles("one")
}

// stuck starts a program, and returns once it waits for a mount.
func (l *testLab) stuck(args ...string) *exec.Cmd {
	l.t.Helper()
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdout, cmd.Stderr = new(bytes.Buffer), new(bytes.Buffer)
	must(l.t, cmd.Start())
	l.t.Cleanup(func() { _ = cmd.Process.Kill() })
	l.awaitStuck(cmd)
	return cmd
}

func (l *testLab) awaitStuck(cmd *exec.Cmd) {
	l.t.Helper()
	eventually(l.t, cmd.Args[0]+" to wait for the mount", func() bool {
		where, _ := os.ReadFile(fmt.Sprintf("/proc/%d/wchan", cmd.Process.Pid))
		return strings.Contains(string(where), "request") || strings.Contains(string(where), "fuse")
	})
}

// holdingWrites starts a program that has written to a new file. The function that it returns
// has that get stuck in another call, and receive a signal.
func (l *testLab) holdingWrites(path string) func(syscall.Signal) *exec.Cmd {
	l.t.Helper()
	// A shell would close copies of the file along the way, and so wait there.
	cmd := exec.Command("perl", "-MPOSIX", "-e", `$SIG{TERM} = sub { _exit 7 }; open F, ">", $ARGV[0] or die;
		syswrite F, "unsaved\n" or die; syswrite STDOUT, "!"; <STDIN>; truncate F, 8; sleep`, path)
	cmd.Dir, cmd.Stderr = l.t.TempDir(), new(bytes.Buffer)
	in, err := cmd.StdinPipe()
	must(l.t, err)
	out, err := cmd.StdoutPipe()
	must(l.t, errors.Join(err, cmd.Start()))
	l.t.Cleanup(func() { _ = cmd.Process.Kill() })
	_, err = out.Read(make([]byte, 1))
	must(l.t, err)
	return func(sig syscall.Signal) *exec.Cmd {
		must(l.t, in.Close())
		l.awaitStuck(cmd)
		must(l.t, cmd.Process.Signal(sig))
		return cmd
	}
}

// mapNew makes a file, and keeps it mapped but not open.
func mapNew(t *testing.T, path string, size int) []byte {
	f := keepOpen(t, path, 0)
	must(t, f.Truncate(int64(size)))
	pages, err := unix.Mmap(int(f.Fd()), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	must(t, errors.Join(err, f.Close()))
	t.Cleanup(func() { _ = unix.Munmap(pages) })
	return pages
}

// writeUntil writes up to 128 MiB, and closes the file.
func writeUntil(f *os.File, enough <-chan struct{}, accepted *atomic.Int64) error {
	for data := content("flood", 1<<20); accepted.Load() < 128<<20; accepted.Add(1 << 20) {
		select {
		case <-enough:
			return f.Close()
		default:
		}
		if _, err := f.Write(data); err != nil {
			return err
		}
	}
	return f.Close()
}

func TestSystemFSOutage(t *testing.T) {
	l := startLab(t, "--mons", "1")
	m, other, hasty := l.mount("--takeover=2s"), l.mount("--takeover=2s"), l.mount("--timeout=2s")
	for _, dir := range []string{"a", "b", "c"} { // The kernel has calls on one directory take turns.
		must(t, os.Mkdir(m.path(dir), 0o755))
	}
	must(t, os.WriteFile(m.path("f"), []byte("before"), 0o644))
	pages := mapNew(t, hasty.path("doomed"), 4096)
	copy(pages, "saved")
	flood := keepOpen(t, other.path("flood"), 0)
	crashing, quitting := l.holdingWrites(m.path("crashing")), l.holdingWrites(m.path("quitting"))

	l.signal(syscall.SIGSTOP, osds...)
	defer l.signal(syscall.SIGCONT, osds...)
	copy(pages, "unsaved")
	hasty.signal(syscall.SIGTERM)
	crashed, quit := crashing(syscall.SIGABRT), quitting(syscall.SIGTERM)

	reader, maker := l.stuck("cat", m.path("f")), l.stuck("mkdir", m.path("a", "new"))
	killed := l.stuck("ls", m.path("b"))
	interrupted := l.stuck("sh", "-c", `trap 'exit 7' TERM; true <"$0"`, m.path("c", "absent"))
	// Only now, or each new process would wait as it closed its copy of the file.
	var accepted atomic.Int64
	enough, flooded := make(chan struct{}), make(chan error, 1)
	go func() { flooded <- writeUntil(flood, enough, &accepted) }()
	must(t, errors.Join(killed.Process.Kill(), interrupted.Process.Signal(syscall.SIGTERM)))
	l.exits(killed, -1, "")
	l.exits(interrupted, 7, "")
	l.exits(crashed, -1, "")
	l.exits(quit, 7, "")
	hasty.exits(1, "may be lost")
	if close(enough); accepted.Load() > 64<<20 {
		t.Errorf("the mount took %d bytes of one file, with nowhere to put them", accepted.Load())
	}

	l.signal(syscall.SIGCONT, osds...)
	must(t, <-flooded)
	if info, err := os.Stat(m.path("flood")); err != nil || info.Size() != accepted.Load() {
		t.Errorf("of %d bytes that were accepted there are %v (%v)", accepted.Load(), info, err)
	}
	l.exits(reader, 0, "")
	l.exits(maker, 0, "")
	if _, err := os.Stat(other.path("a", "new")); err != nil || fmt.Sprint(reader.Stdout) != "before" {
		t.Errorf("after the outage: %v, and %q", err, reader.Stdout)
	}
	for _, name := range []string{"crashing", "quitting"} {
		eventually(t, "the writes of "+name, func() bool {
			got, _ := os.ReadFile(other.path(name))
			return string(got) == "unsaved\n"
		})
	}
	if said := m.stderr() + other.stderr(); strings.Contains(said, "for dead") {
		t.Errorf("an outage counted as a mount's death: %s", said)
	}
	l.cleanFiles("p")
}

func isMounted(t *testing.T, dir string) bool {
	table, err := os.ReadFile("/proc/self/mountinfo")
	must(t, err)
	return bytes.Contains(table, []byte(" "+dir+" "))
}

func TestSystemFSStop(t *testing.T) {
	l := startLab(t, "--mons", "1")
	idle := l.mount()
	if idle.stop(); isMounted(t, idle.dir) || idle.stderr() != "" {
		t.Errorf("an idle mount stays, or said %q", idle.stderr())
	}

	m := l.mount()
	data := content("busy", 5<<20)
	written := keepOpen(t, m.path("written"), 0)
	copy(mapNew(t, m.path("mapped"), len(data)), data)
	_, err := written.Write(data)
	must(t, err)
	m.signal(syscall.SIGINT)
	m.exits(0, "still in use")
	if _, err := written.WriteString("refused"); err == nil || isMounted(t, m.dir) {
		t.Errorf("after the exit a write gave %v, or it is still mounted", err)
	}
	if r := l.cleanFiles("p"); r.Pending != (fsckReport{}).Pending {
		t.Errorf("it left %+v", r.Pending)
	}

	// One that was detached leaves its successor alone.
	first := l.mountAt("p", m.dir)
	held := keepOpen(t, first.path("written"), 0)
	must(t, unix.Unmount(m.dir, unix.MNT_DETACH))
	second := l.mountAt("p", m.dir)
	first.stop()
	held.Close()
	wantFile(t, second.path("written"), data)
	wantFile(t, second.path("mapped"), data)
}

func TestSystemFSRepair(t *testing.T) {
	l := startLab(t, "--mons", "1")
	m := l.mount()
	must(t, os.WriteFile(m.path("esc\x1b"), []byte("kept"), 0o644))
	must(t, os.Link(m.path("esc\x1b"), m.path("twin")))
	must(t, os.WriteFile(m.path("lost"), []byte("found"), 0o644))
	m.unmount()
	_, pool := l.connect("p")
	pool, err := pool.With(librados.InNamespace(namespaces.Files))
	must(t, err)
	const inRoot = "d/\x00\x00\x00\x00\x00\x00\x00\x01"
	must(t, pool.RemoveOmap(l.ctx, "tree", []string{inRoot + "lost", inRoot + "twin"}))

	check := l.command("fs", "fsck", "p")
	out, _ := check.Output()
	if contains(t, string(out), `"/esc\x1b": its link count is 2`, "it has no name", "2 faults"); check.ProcessState.ExitCode() != 1 {
		t.Errorf("fsck ended with %v", check.ProcessState)
	}
	m = l.mount()
	l.refusesFiles(l.command("fs", "fsck", "p", "--repair"), "Unmount it everywhere")
	l.refusesFiles(l.command("pool", "rm", "p"), "with a file system (1 mount)")
	m.unmount()
	contains(t, l.run("fs", "fsck", "p", "--repair"), "repaired: ", "clean: 2 files")
	m = l.mount()
	found, err := os.ReadDir(m.path("lost+found"))
	if err != nil || len(found) != 1 {
		t.Fatalf("lost+found has %v (%v)", found, err)
	}
	wantFile(t, m.path("lost+found", found[0].Name()), []byte("found"))
}

func (l *testLab) refusesFiles(cmd *exec.Cmd, message string) {
	l.t.Helper()
	cmd.WaitDelay = time.Second
	must(l.t, cmd.Start())
	l.exits(cmd, 1, message)
}
