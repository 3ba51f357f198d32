//go:build linux

package main

import (
	"bufio"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// nbdServer is a running "shoal rbd serve".
type nbdServer struct {
	*exec.Cmd
	lab *testLab
	url string
}

// serveNBD returns once the server has printed its URL.
func (l *testLab) serveNBD(args ...string) nbdServer {
	l.t.Helper()
	cmd := l.command(append([]string{"rbd", "serve"}, args...)...)
	stdout, err := cmd.StdoutPipe()
	must(l.t, err)
	l.start(cmd)
	line, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		l.t.Fatalf("%q printed no URL: %v: %s", args, cmd.Wait(), cmd.Stderr)
	}
	return nbdServer{cmd, l, strings.TrimSuffix(line, "\n")}
}

// stop checks that the server ends cleanly, having had nothing to complain of.
func (s nbdServer) stop() {
	s.lab.t.Helper()
	must(s.lab.t, s.Process.Signal(syscall.SIGTERM))
	s.lab.exits(s.Cmd, 0, "")
	if said := fmt.Sprint(s.Stderr); strings.Contains(said, "a request failed") {
		s.lab.t.Errorf("the server said: %s", said)
	}
}

func (l *testLab) refuses(status int, message string, args ...string) {
	l.t.Helper()
	cmd := l.command(args...)
	must(l.t, cmd.Start())
	l.exits(cmd, status, message)
}

// shortDir has room for a socket's name, which a test's own folder may not.
func shortDir(t *testing.T) string {
	dir, err := os.MkdirTemp("", "nbd") //nolint:usetesting // See above.
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func greetsAsNBD(t *testing.T, network, address string) {
	t.Helper()
	c, err := net.Dial(network, address)
	must(t, err)
	defer c.Close()
	if got, err := io.ReadAll(io.LimitReader(c, 8)); string(got) != "NBDMAGIC" {
		t.Fatalf("%s greets with %q, %v", address, got, err)
	}
}

func TestServeUsage(t *testing.T) {
	l := newLab(t)
	for flags, message := range map[string]string{
		"":                                   "either --socket PATH or --listen",
		"--socket s --listen 0":              "either --socket PATH or --listen",
		"--socket s --tls=":                  "--tls is empty",
		"--listen 65536":                     "port from 0 to 65535",
		"--listen 0 --group 0":               "--group is for --socket",
		"--listen 0 --tls d --insecure":      "--insecure is for",
		"--socket s --hand-over --read-only": "leave out --hand-over",
	} {
		l.refuses(2, message, append([]string{"rbd", "serve", "p/disk"}, strings.Fields(flags)...)...)
	}
	l.refuses(2, "not an NBD device", "rbd", "map", "p/disk", "--device", "sda")
}

func TestMapSaysWhatIsMissing(t *testing.T) {
	l := newLab(t)
	if got := l.run("rbd", "mapped", "--json"); got[0] != '[' {
		t.Errorf("got %q", got)
	}
	// With no conf file, map can get no further than its checks.
	cmd := l.command("rbd", "map", "p/disk")
	must(t, cmd.Start())
	l.exits(cmd, 1, "")
	_, err := os.Stat("/sys/module/nbd")
	for message, want := range map[string]bool{"modprobe nbd": err != nil, "sudo": os.Geteuid() != 0} {
		if said := fmt.Sprint(cmd.Stderr); strings.Contains(said, message) != want {
			t.Errorf("got %q; want %q in it: %v", said, message, want)
		}
	}
}

func TestServeOwnsItsImageAndAddress(t *testing.T) {
	l := startLab(t, "--mons", "1")
	l.run("rbd", "create", "p/disk", "--size", "16M")
	dir := shortDir(t)
	socket, other := filepath.Join(dir, "a b&c"), filepath.Join(dir, "other")

	first := l.serveNBD("p/disk", "--socket", socket, "--group", strconv.Itoa(os.Getgid()))
	if want := "nbd+unix:///?socket=" + dir + "/a%20b%26c"; first.url != want {
		t.Errorf("the URL is %s; want %s", first.url, want)
	}
	if file, err := os.Lstat(socket); err != nil || file.Mode() != fs.ModeSocket|0o660 {
		t.Errorf("the socket is %v, %v", file, err)
	}
	holder := strconv.Itoa(first.Process.Pid)
	l.refuses(1, holder, "rbd", "serve", "p/disk", "--socket", other)
	l.refuses(1, holder, "rbd", "serve", "p/disk", "--socket", socket)
	l.refuses(1, "no such image", "rbd", "serve", "p/absent", "--socket", other)
	l.refuses(1, "not a socket", "rbd", "serve", "p/disk", "--socket", l.conf(), "--hand-over")
	l.refuses(1, "server-cert.pem", "rbd", "serve", "p/disk", "--socket", socket, "--hand-over", "--tls", dir)
	reading := l.serveNBD("p/disk", "--socket", other, "--read-only")
	l.refuses(1, "keeps the image", "rbd", "serve", "p/disk", "--socket", other, "--hand-over")
	reading.stop()
	greetsAsNBD(t, "unix", socket)

	second := l.serveNBD("p/disk", "--socket", socket, "--hand-over")
	l.exits(first.Cmd, 1, "stopped serving p/disk: ")
	greetsAsNBD(t, "unix", socket)
	second.stop()
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("%v were left behind", left)
	}

	third := l.serveNBD("p/disk", "--listen", "0")
	port, ok := strings.CutPrefix(third.url, "nbd://127.0.0.1:")
	if !ok {
		t.Fatalf("the URL is %s", third.url)
	}
	fourth := l.serveNBD("p/disk", "--listen", port, "--hand-over")
	l.exits(third.Cmd, 1, "another owner")
	greetsAsNBD(t, "tcp", "127.0.0.1:"+port)

	l.run("rbd", "snap", "create", "p/disk@s")
	reader := l.serveNBD("p/disk@s", "--socket", other)
	l.run("rbd", "snap", "rm", "p/disk@s", "--yes")
	l.exits(reader.Cmd, 1, "the snapshot has been removed")
	fourth.stop()
}
