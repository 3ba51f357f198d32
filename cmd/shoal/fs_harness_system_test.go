//go:build linux && (system || soak)

package main

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// mountProcess is a running "shoal fs mount".
type mountProcess struct {
	l    *testLab
	cmd  *exec.Cmd
	dir  string
	log  string // The file that has its stderr.
	done chan struct{}
}

// mount mounts the pool "p" on a new folder, until the test ends.
func (l *testLab) mount(flags ...string) *mountProcess {
	l.t.Helper()
	return l.mountAt("p", l.t.TempDir(), flags...)
}

func (l *testLab) mountAt(pool, dir string, flags ...string) *mountProcess {
	l.t.Helper()
	return l.startMount(l.command(append([]string{"fs", "mount", pool, dir}, flags...)...), dir)
}

// startMount returns once cmd has mounted dir.
func (l *testLab) startMount(cmd *exec.Cmd, dir string) *mountProcess {
	l.t.Helper()
	m := &mountProcess{l, cmd, dir, filepath.Join(l.t.TempDir(), "mount.log"), make(chan struct{})}
	log, err := os.Create(m.log)
	must(l.t, err)
	defer log.Close()
	stdout, w, err := os.Pipe()
	must(l.t, err)
	defer stdout.Close()
	cmd.Stdout, cmd.Stderr = w, log
	// The end of the test's context frees whatever is stuck in the mount.
	cmd.Cancel = func() error { m.abort(); return nil }
	err = cmd.Start()
	w.Close()
	must(l.t, err)
	go func() {
		defer close(m.done)
		_ = cmd.Wait()
	}()
	l.t.Cleanup(func() {
		m.abort()
		<-m.done
		if said := m.stderr(); crash.MatchString(said) {
			l.t.Errorf("the mount at %s crashed:\n%s", dir, said)
		} else if l.t.Failed() && said != "" {
			l.t.Logf("the mount at %s said:\n%s", dir, said[max(0, len(said)-4000):])
		}
	})
	if line, err := bufio.NewReader(stdout).ReadString('\n'); err != nil || line != dir+"\n" {
		l.t.Fatalf("the mount printed %q (%v), want %s", line, err, dir)
	}
	return m
}

func (m *mountProcess) path(names ...string) string {
	return filepath.Join(append([]string{m.dir}, names...)...)
}

func (m *mountProcess) stderr() string {
	said, _ := os.ReadFile(m.log)
	return string(said)
}

func (m *mountProcess) signal(sig syscall.Signal) {
	m.l.t.Helper()
	must(m.l.t, m.cmd.Process.Signal(sig))
}

// abort ends the process and every call on its mount, and clears the folder.
func (m *mountProcess) abort() {
	_ = m.cmd.Process.Kill()
	_ = syscall.Unmount(m.dir, syscall.MNT_FORCE|syscall.MNT_DETACH)
}

// kill is kill -9. It leaves the folder free for another mount.
func (m *mountProcess) kill() {
	m.l.t.Helper()
	m.abort()
	m.exits(-1, "")
}

// stop sends SIGTERM, and wants a clean exit.
func (m *mountProcess) stop() {
	m.l.t.Helper()
	m.signal(syscall.SIGTERM)
	m.exits(0, "")
}

// unmount is umount, and wants a clean exit.
func (m *mountProcess) unmount() {
	m.l.t.Helper()
	// A child of a parallel test has copies of all open files until it has called exec.
	eventually(m.l.t, "the mount to be idle", func() bool {
		err := syscall.Unmount(m.dir, 0)
		if err != syscall.EBUSY {
			must(m.l.t, err)
		}
		return err == nil
	})
	m.exits(0, "")
}

// exits waits for the process, and checks its status and a part of its stderr.
func (m *mountProcess) exits(status int, message string) {
	m.l.t.Helper()
	select {
	case <-m.done:
	case <-time.After(patience):
		m.l.t.Fatalf("the mount at %s did not exit", m.dir)
	}
	if m.cmd.ProcessState.ExitCode() != status || !strings.Contains(m.stderr(), message) {
		m.l.t.Fatalf("the mount ended with %v; want status %d and %q", m.cmd.ProcessState, status, message)
	}
}
