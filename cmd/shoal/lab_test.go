//go:build linux

package main

import (
	"bufio"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

func (l *testLab) fails(message string, args ...string) {
	l.t.Helper()
	cmd := l.command(args...)
	l.start(cmd)
	l.exits(cmd, 1, message)
}

// together runs commands side by side, and wants all to succeed.
func (l *testLab) together(commands ...[]string) {
	l.t.Helper()
	var started []*exec.Cmd
	for _, args := range commands {
		started = append(started, l.command(args...))
		l.start(started[len(started)-1])
	}
	for _, cmd := range started {
		l.exits(cmd, 0, "")
	}
}

func TestLabIgnoresAReusedPID(t *testing.T) {
	variation(t)
	t.Parallel()
	l := startLab(t, "--mons", "1")
	stranger := exec.Command("sleep", "600")
	stranger.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	l.start(stranger)
	reuse := func() {
		l.signal(syscall.SIGKILL, "osd.0")
		must(t, os.WriteFile(l.pidFile("osd.0"), []byte(strconv.Itoa(stranger.Process.Pid)), 0o644))
	}

	reuse()
	l.run("lab", "start", l.dir, "osd.0")
	if pid := l.pid("osd.0"); pid == stranger.Process.Pid || !running(pid) {
		t.Fatal("the stranger passed for osd.0")
	}
	reuse()
	// Nor does a daemon escape by losing its pid file.
	orphan := l.pid("osd.1")
	must(t, os.Remove(l.pidFile("osd.1")))
	l.run("lab", "down", l.dir)
	if !running(stranger.Process.Pid) || running(orphan) {
		t.Fatalf("the stranger runs: %v; osd.1 runs: %v", running(stranger.Process.Pid), running(orphan))
	}
}

func TestLabCommandsRunSideBySide(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	up := []string{"lab", "up", l.dir, "--mons", "1", "--osd-size", "256M"}
	l.together(up, up, up)
	verb := func(verb, daemon string) []string { return []string{"lab", verb, l.dir, daemon} }
	for range 2 {
		l.together(verb("stop", "osd.0"), verb("start", "osd.0"), verb("stop", "osd.0"), verb("start", "osd.0"),
			verb("stop", "mon.0"), verb("start", "mon.0"), verb("stop", "osd.1"), verb("start", "osd.1"))
	}
	l.together(verb("start", "osd.0"), verb("start", "osd.0"), verb("start", "osd.1"), verb("start", "mon.0"))
	l.run("pool", "create", "p")
	l.run("wait")
}

func TestLabStartsADaemonThatIsStillDying(t *testing.T) {
	variation(t)
	t.Parallel()
	l := startLab(t, "--mons", "1")
	for _, sig := range []syscall.Signal{syscall.SIGKILL, syscall.SIGKILL, syscall.SIGTERM} {
		old := l.pid("osd.0")
		l.signal(sig, "osd.0")
		if sig == syscall.SIGTERM {
			eventually(t, "the signal to arrive", func() bool { return strings.Contains(l.log("osd.0"), "closing on a signal") })
		}
		l.run("lab", "start", l.dir, "osd.0")
		if now := l.pid("osd.0"); now == old || !running(now) {
			t.Fatalf("after %v, process %d was followed by %d", sig, old, now)
		}
	}
	frozen := l.pid("osd.1")
	l.signal(syscall.SIGSTOP, "osd.1")
	if l.run("lab", "stop", l.dir, "osd.1"); running(frozen) {
		t.Fatal("a frozen daemon outlived lab stop")
	}
}

func TestLabShowsWhyADaemonDoesNotStart(t *testing.T) {
	variation(t)
	t.Parallel()
	l := startLab(t, "--mons", "1")
	l.run("lab", "stop", l.dir, "osd.1")
	block := filepath.Join(l.dir, "osd.1", "block")
	must(t, os.Rename(block, block+".moved"))
	l.fails(block, "lab", "start", l.dir, "osd.1")
	l.fails("osd.1 did not start", "lab", "up", l.dir)
	for _, path := range []string{block, l.pidFile("osd.1")} {
		if _, err := os.Stat(path); err == nil {
			t.Errorf("%s exists", path)
		}
	}
	must(t, os.Rename(block+".moved", block))
	l.run("lab", "up", l.dir)

	// A monitor that has forgotten its votes must not come back under its id.
	l.run("lab", "stop", l.dir, "mon.0")
	must(t, os.RemoveAll(filepath.Join(l.dir, "mon.0")))
	l.fails("mon.0 did not start", "lab", "up", l.dir)
}

// firstLine starts a server, and returns what it prints once it is ready.
func (l *testLab) firstLine(cmd *exec.Cmd) string {
	l.t.Helper()
	stdout, err := cmd.StdoutPipe()
	must(l.t, err)
	l.start(cmd)
	line, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		l.t.Fatalf("%q: %v: %s", cmd.Args, cmd.Wait(), cmd.Stderr)
	}
	return line
}

func TestDaemonsRunByHand(t *testing.T) {
	t.Parallel()
	l := startLab(t, "--mons", "1")
	for _, name := range []string{"mon.0", "osd.0"} {
		l.run("lab", "stop", l.dir, name)
		dir := filepath.Join(l.dir, name)
		cmd := l.command(name[:3], "run", dir)
		cmd.Env = append(cmd.Env, "SHOAL_PPROF=127.0.0.1:0")
		if url := l.firstLine(cmd); !strings.HasPrefix(url, "tcp://127.0.0.1:") || strings.HasSuffix(url, ":0\n") {
			t.Errorf("%s announced %q", name, url)
		}
		l.run("wait")

		url, err := os.ReadFile(filepath.Join(dir, "pprof.url"))
		must(t, err)
		reply, err := http.Get(strings.TrimSpace(string(url)) + "/goroutine?debug=1")
		must(t, err)
		profile, err := io.ReadAll(reply.Body)
		reply.Body.Close()
		if err != nil || !strings.Contains(string(profile), "shoal/"+name[:3]) {
			t.Errorf("the profile does not show %s at work (%v):\n%s", name, err, profile)
		}

		must(t, cmd.Process.Signal(syscall.SIGTERM))
		l.exits(cmd, 0, "closing on a signal")
		l.run("lab", "start", l.dir, name)
	}
}

func TestDevKeepsItsData(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	dev := l.command("dev", l.dir, "--osd-size", "256M")
	if line := l.firstLine(dev); !strings.Contains(line, l.conf()) {
		t.Errorf("dev printed %q", line)
	}
	l.run("pool", "create", "p")
	l.feed(stream("o", 5<<20), "put", "p/o", "-")
	l.fails("in use", "dev", l.dir)
	l.fails("in use", "lab", "up", l.dir)
	must(t, dev.Process.Kill())
	l.exits(dev, -1, "")

	dev = l.command("dev", l.dir)
	l.firstLine(dev)
	l.verify("p/o", "o", 5<<20)
	must(t, dev.Process.Signal(os.Interrupt))
	l.exits(dev, 0, "")
}
