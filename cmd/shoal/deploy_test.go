//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/rados"
)

// killUntilDone runs a shoal command again and again, and kills it later each
// time, until it has done its work. It returns what the last run printed.
func killUntilDone(t *testing.T, command func(args ...string) *exec.Cmd, args ...string) string {
	t.Helper()
	for after := 20 * time.Millisecond; after < patience; after += after/8 + rand.N(after/8) {
		cmd := command(append([]string{"timeout", "--foreground", "--preserve-status", "-s", "KILL", fmt.Sprint(after.Seconds()), "shoal"}, args...)...)
		var stdout, stderr bytes.Buffer
		cmd.Stdout, cmd.Stderr = &stdout, &stderr
		switch err := cmd.Run(); {
		case err == nil:
			return stdout.String()
		case strings.Contains(stderr.String(), "of this cluster already, which is up"):
			return "" // The "osd add" before had nothing left to do but exit.
		case cmd.ProcessState.ExitCode() != 128+int(syscall.SIGKILL):
			t.Fatalf("%q, after kills at up to %v: %v: %s", args[:2], after, err, &stderr)
		}
	}
	t.Fatalf("%q never finished", args[:2])
	return ""
}

// loopHost is a host on an address of its own within 127.0.0.0/8, since ports are fixed.
type loopHost struct {
	*testLab
	name, ip string
}

func newLoopHost(t *testing.T, name string) *loopHost {
	ip := fmt.Sprintf("127.%d.%d.%d", 1+rand.N(254), rand.N(256), 1+rand.N(254))
	h := &loopHost{newLab(t), name, ip}
	guard := exec.Command("sh", "-c", `read -r _; [ ! -e "$0/node.conf" ] || exec shoal node stop --node-dir "$0"`, h.dir)
	guard.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	lifeline, err := guard.StdinPipe()
	must(t, err)
	must(t, guard.Start())
	t.Cleanup(func() {
		lifeline.Close()
		must(t, guard.Wait())
	})
	return h
}

func (h *loopHost) exec(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(h.ctx, args[0], args[1:]...)
	cmd.Env = h.command().Env
	return cmd
}

// local adds the flag of a command that works on the host's folder.
func (h *loopHost) local(args ...string) []string { return append(args, "--node-dir", h.dir) }

func (h *loopHost) setUp(args ...string) []string {
	return h.local(append(args, "--host", h.name, "--advertise", h.ip)...)
}

func (h *loopHost) fails(status int, message string, args ...string) {
	h.t.Helper()
	cmd := h.command(args...)
	must(h.t, cmd.Start())
	h.exits(cmd, status, message)
}

func TestHostsFormAClusterThoughEveryCommandIsKilled(t *testing.T) {
	if testing.Short() {
		t.Skip("it starts processes")
	}
	t.Parallel()
	a, b, c, d := newLoopHost(t, "a"), newLoopHost(t, "b"), newLoopHost(t, "c"), newLoopHost(t, "d")
	a.fails(1, "this host is in no cluster", a.local("osd", "add", "disk")...)
	a.fails(2, "without a port", a.local("cluster", "init", "--advertise", a.ip+":7400")...)
	joins := strings.Split(strings.TrimSpace(killUntilDone(t, a.exec, a.setUp("cluster", "init")...)), "\n")
	if len(joins) != 2 {
		t.Fatalf("init printed %d lines", len(joins))
	}
	killUntilDone(t, b.exec, b.setUp(strings.Fields(joins[0])[1:]...)...)
	c.fails(1, "the token was used by host b", c.setUp(strings.Fields(joins[0])[1:]...)...)
	c.fails(1, "cut short", c.setUp("cluster", "join", joins[1][:len(joins[1])-4])...)
	c.feed(strings.NewReader("\ufeff"+joins[1]+"\r\n"), c.setUp("cluster", "join", "-")...)
	b.fails(1, "in a cluster already", b.setUp("cluster", "init")...)
	b.fails(1, "cannot be renamed", b.local("cluster", "join", joins[0], "--host", "z")...)

	// A fourth host gets no monitor, and a key that can only add its disks.
	var token struct{ ID, Token string }
	must(t, json.Unmarshal([]byte(a.run("token", "create", "--json")), &token))
	a.run("token", "revoke", token.ID)
	d.fails(1, "the token was revoked", d.setUp("cluster", "join", token.Token)...)
	d.run(d.setUp("cluster", "join", a.run("token", "create"))...)
	d.fails(1, "admin", "token", "create")
	d.fails(1, "a monitor takes an admin's key", d.local("mon", "add")...)
	if list := a.run("token", "ls"); strings.Contains(list, token.ID) || !strings.Contains(list, " d\n") {
		t.Errorf("the tokens are:\n%s", list)
	}

	backup := filepath.Join(t.TempDir(), "backup")
	a.run("mon", "backup", backup)
	a.run("mon", "backup", backup)
	a.fails(1, "is no backup", "mon", "backup", b.conf())

	disk := func(h *loopHost) string { return filepath.Join(h.dir, "disk") }
	a.fails(1, "give --size", a.local("osd", "add", disk(a))...)
	a.fails(1, "is a file that holds other data", a.local("osd", "add", a.conf(), "--size", "256M")...)
	a.fails(1, "is a file that holds other data", a.local("osd", "wipe", a.conf(), "--yes")...)
	a.fails(1, "there is no osd.7", a.local("osd", "add", disk(a), "--size", "256M", "--replace", "7")...)
	a.fails(1, "class", a.local("osd", "add", disk(a), "--size", "256M", "--class", "a b", "--new")...)
	a.fails(1, `did you mean "ssd"?`, a.local("osd", "add", disk(a), "--size", "256M", "--class", "sdd")...)
	a.run(a.local("osd", "add", disk(a), "--size", "256M", "--class", "tape", "--new", "--dry-run")...)
	killUntilDone(t, a.exec, a.local("osd", "add", disk(a), "--size", "256M")...)
	b.run(b.local("osd", "add", disk(b), "--size", "256M")...)
	c.run(c.local("osd", "add", disk(c), "--size", "256M")...)
	a.run("config", "set", "slow_ping", "never")
	a.run("pool", "create", "p")
	a.feed(stream("x", 1<<20), "put", "p/x", "-")

	d.fails(1, "only a disk of that host", d.local("osd", "add", disk(d), "--size", "256M", "--replace", "2")...)
	c.fails(2, "takes the old OSD's class", c.local("osd", "add", disk(c)+"2", "--size", "256M", "--replace", "2", "--class", "ssd")...)
	a.run("osd", "class", "nvme", "2")
	contains(t, c.run(c.local("osd", "add", disk(c)+"2", "--size", "256M", "--replace", "2", "--json")...), `"nvme"`)
	a.run("osd", "drain", "2")
	a.run("osd", "rm", "2", "--yes")
	killUntilDone(t, c.exec, c.local("osd", "wipe", disk(c), "--yes")...)
	// --conf takes the place of the host's own key.
	clientConf := filepath.Join(t.TempDir(), "client.conf")
	a.run("key", "create", "client", "--pool", "p", "--out", clientConf)
	d.fails(1, "this is the key of client.client", d.local("osd", "add", disk(d), "--size", "256M", "--conf", clientConf)...)
	d.run(d.local("osd", "add", disk(d), "--size", "256M", "--dry-run", "--conf", a.conf())...)
	d.run(d.local("osd", "add", disk(d), "--size", "256M", "--class", "nvme")...)
	killUntilDone(t, d.exec, d.local("mon", "add", "--conf", a.conf())...)
	c.verify("p/x", "x", 1<<20)

	var status rados.Status
	must(t, json.Unmarshal([]byte(b.run("status", "--json")), &status))
	var got []string
	for _, m := range status.Monitors {
		got = append(got, fmt.Sprint("mon.", m.ID, " ", m.Host, " ", m.Learner))
	}
	for _, o := range status.OSDs {
		got = append(got, fmt.Sprint("osd.", o.ID, " ", o.Addr))
	}
	want := fmt.Sprintf("mon.0 a false, mon.1 b false, mon.2 c false, mon.3 d false, osd.0 %s:7410, osd.1 %s:7410, osd.3 %s:7412, osd.4 %s:7410",
		a.ip, b.ip, c.ip, d.ip)
	if strings.Join(got, ", ") != want {
		t.Errorf("the cluster has %q", got)
	}
	if left := c.run(c.local("node", "status")...); strings.Contains(left, "osd.2") {
		t.Errorf("after the wipe:\n%s", left)
	}
	must(t, os.WriteFile(filepath.Join(c.dir, "mon", "mon.conf"), nil, 0o600))
	if got := c.run(c.local("node", "status", "--json")...); strings.Contains(got, "mon.0") || !strings.Contains(got, "mon.conf: it has no settings") {
		t.Errorf("with an empty mon.conf:\n%s", got)
	}
	eventually(t, "the first host's files to list the last monitor", func() bool {
		client, _ := os.ReadFile(a.conf())
		osd, _ := os.ReadFile(filepath.Join(a.dir, "osd.0", "osd.conf"))
		return bytes.Contains(client, []byte(d.ip)) && bytes.Contains(osd, []byte(d.ip))
	})
}
