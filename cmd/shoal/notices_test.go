//go:build linux

package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/librados"
)

func TestWatchNotifyAndLockCommands(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.run("lab", "up", l.dir, "--mons", "1", "--osds", "1", "--osd-size", "256M")
	l.run("pool", "create", "p", "--size", "1")
	_, pool := l.connect("p")
	wantLine := func(lines *bufio.Scanner, want string) {
		t.Helper()
		if !lines.Scan() || !strings.HasPrefix(lines.Text(), want) {
			t.Fatalf("got %q, %v; want %q", lines.Text(), lines.Err(), want)
		}
	}
	// watch returns once the command has said that it is watching.
	watch := func(flags ...string) (*os.Process, *bufio.Scanner, func() error) {
		cmd := l.command(append([]string{"watch", "p/o", "--reply", "ok\x1b"}, flags...)...)
		out, err := cmd.StdoutPipe()
		must(t, err)
		cmd.Stderr = cmd.Stdout
		l.start(cmd)
		lines := bufio.NewScanner(out)
		wantLine(lines, "watching p/o as ")
		return cmd.Process, lines, cmd.Wait
	}

	if got := l.run("notify", "p/o", "anybody?", "--json"); got != "[]\n" {
		t.Errorf("without watchers: %q", got)
	}
	_, lines, wait := watch("--count", "1")
	if got := l.run("notify", "p/o", "two\nlines"); !strings.Contains(got, `yes       "ok\x1b"`) {
		t.Errorf("notify printed %q", got)
	}
	wantLine(lines, `"two\nlines"`)
	must(t, wait())

	process, lines, wait := watch("--json")
	l.run("lab", "stop", l.dir, "osd.0")
	l.run("lab", "start", l.dir, "osd.0")
	wantLine(lines, `{"message":"","lost":true}`)
	type response struct {
		Message string
		Silent  bool
	}
	eventually(t, "the watch to register again", func() bool {
		got := decode[[]response](t, l.run("notify", "p/o", "\xff", "--json"))
		return len(got) == 1 && got[0] == response{Message: "ok\x1b"}
	})
	for lines.Scan() && lines.Text() == `{"message":"","lost":true}` {
	}
	if !strings.HasSuffix(lines.Text(), `"message_base64":"/w==","lost":false}`) {
		t.Errorf("watch printed %q", lines.Text())
	}
	must(t, process.Signal(os.Interrupt))
	must(t, wait())

	deaf, err := pool.Watch(l.ctx, "o")
	must(t, err)
	l.failing("not every watcher answered", "notify", "p/o", "hello", "--wait", "10ms")
	must(t, deaf.Close())

	lock, err := pool.Lock(l.ctx, "o", librados.LockLabel("backup\x1b"), librados.LockTTL(time.Hour))
	must(t, err)
	session := fmt.Sprintf("%016x", uint64(lock.Session().ID()))
	if got := l.run("lock", "ls", "p/o"); !strings.Contains(got, session+`  no      1h0m0s  "backup\x1b"`) {
		t.Errorf("lock ls printed %q", got)
	}
	if got := decode[[]struct{ Session, Label string }](t, l.run("lock", "ls", "p/o", "--json")); len(got) != 1 || got[0].Session != session {
		t.Errorf("lock ls printed %+v", got)
	}
	l.failing("does not hold it", "lock", "break", "p/o", "1234")
	l.run("lock", "break", "p/o", session)
	eventually(t, "the holder to notice", func() bool { return errors.Is(lock.Err(), librados.ErrLockLost) })
	if got := l.run("lock", "ls", "p/o", "--json"); got != "[]\n" {
		t.Errorf("after the break: %q", got)
	}
}
