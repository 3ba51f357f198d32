//go:build linux

package main

import (
	"os/exec"
	"strings"
	"testing"
)

func TestClosedStdinIsNotAnEmptyInput(t *testing.T) {
	l := startLab(t, "--mons", "1")
	shell := func(line string, status int, message string) {
		t.Helper()
		cmd := l.command()
		sh := exec.CommandContext(l.ctx, "sh", "-c", "exec "+strings.Join(cmd.Args, " ")+" "+line)
		sh.Env, sh.Stderr = cmd.Env, cmd.Stderr
		l.start(sh)
		l.exits(sh, status, message)
	}
	l.feed(strings.NewReader("kept"), "put", "p/o", "-")
	for _, line := range []string{"put p/o -", "put p/o /dev/stdin", "xattr set p/o k --file -"} {
		shell(line+" <&-", 1, "stdin is closed")
	}
	if got := l.run("get", "p/o", "-"); got != "kept" {
		t.Fatalf("the object holds %q", got)
	}
	shell("put p/o - </dev/null", 0, "")
	if got := l.run("get", "p/o", "-"); got != "" {
		t.Fatalf("the object holds %q", got)
	}
}
