//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// terminal is a pseudo-terminal with one command running on it.
type terminal struct {
	t        *testing.T
	keyboard *os.File

	mu     sync.Mutex
	screen []byte
}

// onTerminal starts cmd with a terminal for stdout and stderr, and for stdin unless that is set.
func (l *testLab) onTerminal(cmd *exec.Cmd) *terminal {
	t := l.t
	t.Helper()
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	must(t, err)
	t.Cleanup(func() { master.Close() })
	must(t, unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0))
	must(t, unix.IoctlSetWinsize(int(master.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: 100}))
	n, err := unix.IoctlGetInt(int(master.Fd()), unix.TIOCGPTN)
	must(t, err)
	slave, err := os.OpenFile(fmt.Sprint("/dev/pts/", n), os.O_RDWR|unix.O_NOCTTY, 0)
	must(t, err)
	defer slave.Close()

	cmd.Stdout, cmd.Stderr = slave, slave
	if cmd.Stdin == nil {
		cmd.Stdin = slave
	}
	cmd.SysProcAttr.Setsid, cmd.SysProcAttr.Setctty, cmd.SysProcAttr.Ctty = true, true, syscall.Stderr
	l.start(cmd)
	term := &terminal{t: t, keyboard: master}
	go func() {
		for buf := make([]byte, 4096); ; {
			n, err := master.Read(buf)
			if err != nil {
				return
			}
			term.mu.Lock()
			term.screen = append(term.screen, buf[:n]...)
			term.mu.Unlock()
		}
	}()
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("%q showed %q", cmd.Args, term.shown())
		}
	})
	return term
}

func (term *terminal) shown() string {
	term.mu.Lock()
	defer term.mu.Unlock()
	return string(term.screen)
}

func (term *terminal) await(text string) {
	term.t.Helper()
	eventually(term.t, fmt.Sprintf("%q on the terminal", text), func() bool { return strings.Contains(term.shown(), text) })
}

func (term *terminal) press(keys string) {
	term.t.Helper()
	_, err := term.keyboard.WriteString(keys)
	must(term.t, err)
}

func TestRemovingAPoolAsks(t *testing.T) {
	variation(t)
	t.Parallel()
	l := startLab(t, "--mons", "1")
	l.feed(strings.NewReader("data"), "put", "p/o", "-")
	eventually(t, "the object to be counted", func() bool { return strings.Contains(l.run("pool", "ls", "--json"), `"objects": 1,`) })
	ask := func() (*exec.Cmd, *terminal) {
		rm := l.command("pool", "rm", "p")
		term := l.onTerminal(rm)
		term.await("[y/N]")
		return rm, term
	}
	for _, keys := range []string{"\n", "no\n", "yeah, no\n", "\x03", "\x04"} {
		rm, term := ask()
		term.await("1 object")
		term.press(keys)
		l.exits(rm, 1, "")
		term.await("nothing was removed")
		l.run("stat", "p/o")
	}

	// The answer holds only for the pool that the question was about.
	rm, term := ask()
	l.run("pool", "rm", "p", "--yes")
	l.run("pool", "create", "p")
	term.press("y\n")
	l.exits(rm, 1, "")
	term.await("replaced by another")

	rm, term = ask()
	term.press(" Yes \n")
	l.exits(rm, 0, "")
	if pools := l.run("pool", "ls"); pools != "" {
		t.Errorf("the pools are %q", pools)
	}
}

func TestProgressAndValuesOnATerminal(t *testing.T) {
	t.Parallel()
	l := startLab(t, "--mons", "1")
	const name, size = "p/a\x1b]0;title\a", 6 << 20

	put := l.command("put", name, "-")
	input, err := put.StdinPipe()
	must(t, err)
	upload := l.onTerminal(put)
	_, err = input.Write(content("o", size))
	must(t, err)
	upload.await("6.0 MiB")
	must(t, input.Close())
	l.exits(put, 0, "")
	l.verify(name, "o", size)

	// A pipe that nobody reads holds the download up for as long as the test needs.
	fifo := filepath.Join(t.TempDir(), "fifo")
	must(t, unix.Mkfifo(fifo, 0o600))
	reader, err := os.OpenFile(fifo, os.O_RDWR, 0)
	must(t, err)
	defer reader.Close()
	get := l.command("get", name, fifo)
	download := l.onTerminal(get)
	download.await("/ 6.0 MiB")
	download.press("\x03")
	l.exits(get, 1, "")
	download.await("interrupted")

	l.run("xattr", "set", name, "k", "\x1b]0;title\a")
	value := l.onTerminal(l.command("xattr", "get", name, "k"))
	value.await(`"\x1b]0;title\a"`)
	names := l.onTerminal(l.command("ls", "p", "--null"))
	names.await(`"a\x1b]0;title\a"`)
	for _, term := range []*terminal{upload, download, value, names} {
		if strings.Contains(term.shown(), "\x1b]") {
			t.Errorf("an escape sequence reached the terminal: %q", term.shown())
		}
	}
}
