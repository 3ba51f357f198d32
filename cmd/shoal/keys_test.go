//go:build linux

package main

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/shoal-storage/shoal/internal/clustermap"
)

var privateKey = regexp.MustCompile(`BEGIN PRIVATE KEY-----\n(\S+)\n`)

// secretOf returns the end of a conf file's private key, whose start is the same in all.
func secretOf(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	must(t, err)
	return string(privateKey.FindSubmatch(text)[1][24:56])
}

func TestKeyCommands(t *testing.T) {
	t.Parallel()
	l := startLab(t, "--mons", "1")
	l.run("pool", "create", "q", "--pgs", "1")
	dir := shortDir(t)
	file := func(name string) string { return filepath.Join(dir, name) }
	var said strings.Builder // All that commands print, and then the daemons' logs.
	try := func(status int, message string, args ...string) string {
		t.Helper()
		var stdout strings.Builder
		cmd := l.command(args...)
		cmd.Stdout = &stdout
		must(t, cmd.Start())
		l.exits(cmd, status, message)
		fmt.Fprint(&said, &stdout, cmd.Stderr)
		return stdout.String()
	}
	as := func(key string, args ...string) []string { return append(args, "--conf", file(key)) }

	try(0, "opens p, q", "key", "create", "app", "--pool", "p", "--pool", "q", "--out", file("app"))
	try(0, "p (read-only)", "key", "create", "reader", "--pool", "p", "--read-only", "--out", file("reader"))
	try(0, "p namespace a", "key", "create", "tenant", "--pool", "p", "--namespace", "a", "--out", file("tenant"))
	must(t, os.WriteFile(file("ann"), []byte(l.run("key", "create", "ann", "--admin", "--out", "-")), 0o600))
	if info, err := os.Stat(file("app")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the file is %v, %v", info, err)
	}
	secrets := []string{secretOf(t, l.conf())}
	for _, name := range []string{"app", "reader", "tenant", "ann"} {
		secrets = append(secrets, secretOf(t, file(name)))
	}

	try(2, "--pool is missing", "key", "create", "x", "--out", file("x"))
	try(2, "--out is missing", "key", "create", "x", "--pool", "p")
	try(2, "--admin goes without", "key", "create", "x", "--admin", "--read-only", "--out", file("x"))
	try(2, "letters", "key", "create", "x y", "--pool", "p", "--out", file("x"))
	try(1, "no such pool", "key", "create", "x", "--pool", "r", "--out", file("x"))
	try(1, "already", "key", "create", "app", "--pool", "p", "--out", file("x"))
	try(1, "exists", "key", "create", "x", "--pool", "p", "--out", file("app"))
	try(1, "cannot write", "key", "create", "x", "--pool", "p", "--out", file("absent/x"))
	try(1, "an admin's key", as("app", "key", "create", "x", "--admin", "--out", file("x"))...)
	closed, pipe, err := os.Pipe()
	must(t, err)
	defer pipe.Close()
	must(t, closed.Close())
	unsaved := l.command("key", "create", "x", "--pool", "p", "--out", "-")
	unsaved.Stdout = pipe
	must(t, unsaved.Start())
	l.exits(unsaved, 1, "no key was kept")
	var keys []struct{ Name, Role string }
	must(t, json.Unmarshal([]byte(try(0, "", "key", "ls", "--json")), &keys))
	if _, err := os.Stat(file("x")); err == nil || secretOf(t, file("app")) != secrets[1] ||
		fmt.Sprint(keys) != "[{app client} {reader client} {tenant client} {ann admin}]" {
		t.Errorf("failed commands left the keys %v, or touched a file", keys)
	}

	data := content("keys", 9<<20) // Striped.
	must(t, os.WriteFile(file("data"), data, 0o600))
	gives := func(key string, args ...string) {
		t.Helper()
		if !bytes.Equal([]byte(l.run(as(key, append(args, "-N", "a")...)...)), data) {
			t.Errorf("%q gives other bytes to %s", args, key)
		}
	}
	for _, args := range [][]string{
		{"put", "p/o", file("data")}, {"rbd", "import", file("data"), "p/disk"},
		{"rbd", "snap", "create", "p/disk@s"}, {"rbd", "clone", "p/disk@s", "p/child"},
	} {
		try(1, "read-only", as("reader", append(args, "-N", "a")...)...)
		try(1, "does not open", as("tenant", append(args, "-N", "b")...)...)
		try(0, "", as("tenant", append(args, "-N", "a")...)...)
	}
	for _, key := range []string{"tenant", "reader"} {
		gives(key, "get", "p/o", "-")
		gives(key, "rbd", "export", "p/child", "-")
		try(0, "", as(key, "rbd", "info", "p/child", "-N", "a")...)
		try(1, `does not open pool "q"`, as(key, "ls", "q")...)
	}
	try(1, "read-only", as("reader", "rbd", "serve", "p/child", "-N", "a", "--socket", file("sock"))...)
	server := l.serveNBD(as("reader", "p/child", "-N", "a", "--read-only", "--socket", file("sock"))...)
	if !bytes.Equal(readNBD(t, file("sock"), 1<<20), data[:1<<20]) {
		t.Error("NBD gives other bytes to a read-only key")
	}
	server.stop()
	try(0, "", as("tenant", "rbd", "rm", "p/child", "-N", "a", "--yes")...)

	// More silent sockets than a daemon has places for keep nobody out.
	client, _ := l.connect("p")
	for _, addr := range []string{clustermap.Of(client).Mons[0].Addr, clustermap.Of(client).OSDs[0].Addr} {
		for range 600 {
			sock, err := net.Dial("tcp", addr)
			must(t, err)
			defer sock.Close()
		}
	}
	gives("reader", "get", "p/o", "-")

	watcher := l.command(as("app", "watch", "p/o")...)
	l.start(watcher)
	eventually(t, "the watch", func() bool { return strings.Contains(l.run("notify", "p/o", "hello", "--json"), "watcher") })
	try(0, "revoked key app", as("ann", "key", "revoke", "app")...)
	l.exits(watcher, 1, "the key app was revoked")
	try(1, "the key app was revoked", as("app", "ls", "p", "--timeout", "24h")...)
	try(1, "no such key", "key", "revoke", "app")
	if text := try(0, "", "key", "ls"); strings.Contains(text, "app") || !strings.Contains(text, "p namespace a") {
		t.Errorf("key ls prints %s", text)
	}

	try(1, "already", as("ann", "pool", "create", "q")...)
	try(1, "an admin's key", as("reader", "audit")...)
	audit := try(0, "", "audit")
	for _, want := range []string{"create-pool name=q pgs=1", "create-key name=tenant role=client grants=(pool=p namespace=a", "revoke-key serial=1(app)"} {
		if !strings.Contains(audit, want) || !strings.Contains(l.log("mon.0"), want) {
			t.Errorf("%q is not in the monitor's log, or not in\n%s", want, audit)
		}
	}
	var entries []struct {
		By, Change string
		OK         bool
	}
	must(t, json.Unmarshal([]byte(try(0, "", "audit", "--json", "--last", "2")), &entries))
	if got := fmt.Sprint(entries); got != "[{admin.ann revoke-key serial=1(app) true} {admin.ann create-pool name=q false}]" {
		t.Errorf("the latest entries are %s", got)
	}

	// A damaged file's error must not quote the key.
	text, err := os.ReadFile(file("reader"))
	must(t, err)
	at := bytes.Index(text, []byte(secrets[2])) + len(secrets[2])
	for _, damaged := range []string{
		string(text[:at]), string(text[:at]) + "\x01" + string(text[at:]), string(text[:at]) + string(text[at+1:]),
		string(text[bytes.Index(text, []byte(secrets[2])):]), strings.Replace(string(text), "key = ", "", 1),
	} {
		must(t, os.WriteFile(file("damaged"), []byte(damaged), 0o600))
		try(1, file("damaged"), as("damaged", "status")...)
	}
	for _, daemon := range append([]string{"mon.0"}, osds...) {
		said.WriteString(l.log(daemon))
	}
	for _, secret := range secrets {
		if strings.Contains(said.String(), secret[:12]) {
			t.Error("a private key is in a log or a message")
		}
	}
}

// readNBD reads the start of the default export.
func readNBD(t *testing.T, socket string, n uint32) []byte {
	c, err := net.Dial("unix", socket)
	must(t, err)
	defer c.Close()
	exchange := func(send []byte, want uint32) []byte {
		_, err := c.Write(send)
		must(t, err)
		got := make([]byte, want)
		_, err = io.ReadFull(c, got)
		must(t, err)
		return got
	}
	exchange(nil, 18)
	// Fixed newstyle without padding, and NBD_OPT_EXPORT_NAME with the empty name.
	exchange([]byte("\x00\x00\x00\x03IHAVEOPT\x00\x00\x00\x01\x00\x00\x00\x00"), 10)
	read := append([]byte("\x25\x60\x95\x13"), make([]byte, 20)...)
	return exchange(binary.BigEndian.AppendUint32(read, n), 16+n)[16:]
}
