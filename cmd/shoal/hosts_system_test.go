//go:build linux && (system || soak)

package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/shoal-storage/shoal/rados"
)

// site is a switch, and the hosts on it. Nothing on it can reach anything else.
type site struct {
	t      *testing.T
	ctx    context.Context
	dir    string
	bridge *sandbox
	plugs  int
}

// sandbox is a process that holds namespaces. They end with it, and it with the test.
type sandbox struct {
	cmd      *exec.Cmd
	lifeline io.Closer
}

// hostEnv is all of a host's environment.
var hostEnv = []string{"PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/nonexistent", "GORACE=atexit_sleep_ms=0"}

func (s *site) sandbox(setup string, args ...string) *sandbox {
	s.t.Helper()
	cmd := exec.Command("sh", append([]string{"-ec", setup + "\necho ready; cat >/dev/null; exit", "sh"}, args...)...)
	cmd.Env = hostEnv
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:   syscall.CLONE_NEWNET | syscall.CLONE_NEWUTS | syscall.CLONE_NEWPID,
		Unshareflags: syscall.CLONE_NEWNS, // Go then makes every mount private.
	}
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	lifeline, err := cmd.StdinPipe()
	must(s.t, err)
	out, err := cmd.StdoutPipe()
	must(s.t, err)
	must(s.t, cmd.Start())
	b := &sandbox{cmd, lifeline}
	if line, _ := bufio.NewReader(out).ReadString('\n'); line != "ready\n" {
		b.end()
		s.t.Fatalf("set up namespaces: %s%s", line, &stderr)
	}
	return b
}

// end returns once every process in the sandbox is gone.
func (b *sandbox) end() {
	_ = b.cmd.Process.Kill()
	_ = b.cmd.Wait()
}

func (b *sandbox) pid() string { return strconv.Itoa(b.cmd.Process.Pid) }

func newSite(t *testing.T) *site {
	s := &site{t: t, ctx: testContext(t), dir: t.TempDir()}
	s.bridge = s.sandbox("ip link add br0 up type bridge mcast_snooping 0")
	t.Cleanup(s.bridge.end)
	return s
}

func (s *site) system(name string, args ...string) string {
	s.t.Helper()
	out, err := exec.CommandContext(s.ctx, name, args...).CombinedOutput()
	if err != nil {
		s.t.Fatalf("%s %q: %v: %s", name, args, err, out)
	}
	return strings.TrimSpace(string(out))
}

// serviceUID is that of every host's user "shoal".
const serviceUID = 64740

// host stands for a machine. It has its own network, processes, name, /dev, /etc,
// /run and /var/lib, and a user "shoal", so commands run on it as a user types them.
type host struct {
	*site
	name  string
	root  string            // Holds what the host sees as /etc and /var/lib.
	disks map[string]uint64 // Device numbers, by their names in /dev.
	box   *sandbox          // Nil while it is off.
}

// host boots a blank machine with some addresses, such as "10.7.0.1/24". Several may have one name.
func (s *site) host(name string, addrs ...string) *host {
	s.t.Helper()
	root, err := os.MkdirTemp(s.dir, name+"-")
	must(s.t, err)
	h := &host{site: s, name: name, root: root, disks: map[string]uint64{}}
	must(s.t, os.MkdirAll(h.path("/var/lib"), 0o755))
	must(s.t, os.Mkdir(h.path("/etc"), 0o755))
	h.write("/etc/passwd", fmt.Sprintf("root:x:0:0::/:/bin/sh\nshoal:x:%d:%[1]d::/var/lib/shoal:/bin/false\n", serviceUID))
	h.write("/etc/nsswitch.conf", "passwd: files\nhosts: files\n")
	h.write("/etc/hosts", "127.0.0.1 localhost\n")
	s.t.Cleanup(func() {
		h.powerOff()
		dir := h.path("/var/lib/shoal")
		if err := crashes(dir); err != nil {
			s.t.Error(err)
		}
		for _, path := range logFiles(dir) {
			if log, _ := os.ReadFile(path); s.t.Failed() {
				s.t.Logf("on %s, %s ends:\n%s", name, filepath.Base(path), log[max(0, len(log)-2000):])
			}
		}
	})
	h.powerOn(addrs...)
	return h
}

// path is where the test finds a file under the host's /etc or /var/lib.
func (h *host) path(inside string) string { return filepath.Join(h.root, inside) }

func (h *host) write(inside, text string) {
	h.t.Helper()
	must(h.t, os.WriteFile(h.path(inside), []byte(text), 0o644))
}

const bootScript = `
mount -n -t proc proc /proc
hostname "$1"
mount -n -t tmpfs -o mode=755 tmpfs /usr/local/bin
touch /usr/local/bin/shoal
mount -n --bind "$3" /usr/local/bin/shoal
mount -n --bind "$2/var/lib" /var/lib
mount -n --bind "$2/etc" /etc
mount -n -t tmpfs -o mode=755 tmpfs /run
mount -n -t tmpfs -o mode=755 tmpfs /dev
mknod -m 666 /dev/null c 1 3
mknod -m 666 /dev/zero c 1 5
mknod -m 666 /dev/urandom c 1 9
ip link set lo up`

// powerOn boots the host with the files and disks that it had. It starts no daemon.
func (h *host) powerOn(addrs ...string) {
	h.t.Helper()
	program, err := exec.LookPath("shoal")
	must(h.t, err)
	h.box = h.sandbox(bootScript, h.name, h.root, program)
	h.plugs++
	h.system("nsenter", "-t", h.bridge.pid(), "-n", "ip", "link", "add", fmt.Sprint("port", h.plugs), "up", "master", "br0",
		"type", "veth", "peer", "name", "eth0", "netns", h.box.pid())
	h.sh("ip link set eth0 up")
	for _, addr := range addrs {
		if strings.Contains(addr, ":") {
			addr += " nodad"
		}
		h.sh("ip addr add dev eth0 " + addr)
	}
	for name := range h.disks {
		h.plugIn(name)
	}
}

// powerOff kills every process of the host at once.
func (h *host) powerOff() {
	if h.box != nil {
		h.box.end()
		h.box = nil
	}
}

// addDisk gives the host a blank loop device, under a name such as "/dev/vdb".
func (h *host) addDisk(name string) {
	h.t.Helper()
	h.addDiskOf(name, 256<<20)
}

func (h *host) addDiskOf(name string, size int64) {
	h.t.Helper()
	f, err := os.CreateTemp(h.root, "disk")
	must(h.t, err)
	defer f.Close()
	must(h.t, f.Truncate(size))
	loop := h.system("losetup", "--find", "--partscan", "--show", f.Name())
	held, err := os.Open(loop)
	must(h.t, err)
	h.t.Cleanup(func() { held.Close() })
	h.system("losetup", "--detach", loop) // It goes when its last user does, even if the test is killed.
	var stat unix.Stat_t
	must(h.t, unix.Fstat(int(held.Fd()), &stat))
	h.disks[name] = stat.Rdev
	h.plugIn(name)
}

func (h *host) plugIn(name string) {
	h.t.Helper()
	h.sh(fmt.Sprintf("mknod -m 660 %s b %d %d", name, unix.Major(h.disks[name]), unix.Minor(h.disks[name])))
}

// command prepares a command for root on the host.
func (h *host) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(h.ctx, "nsenter", append([]string{"-t", h.box.pid(), "-n", "-m", "-u", "-p", "--"}, args...)...)
	cmd.Env = hostEnv
	return cmd
}

// exits runs a command, checks its status and a part of its stderr, and returns its stdout.
func (h *host) exits(status int, message string, stdin io.Reader, args ...string) string {
	h.t.Helper()
	var stdout, stderr strings.Builder
	cmd := h.command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != status || !strings.Contains(stderr.String(), message) {
		h.t.Fatalf("on %s, %q: got %v and %q; want status %d and %q", h.name, args, err, &stderr, status, message)
	}
	return stdout.String()
}

// sh runs a script that must succeed, and returns its stdout.
func (h *host) sh(script string) string {
	h.t.Helper()
	return h.exits(0, "", nil, "sh", "-ec", script)
}

func patiently(args []string) []string {
	return append([]string{"shoal", "--timeout=" + patience.String()}, args...)
}

// run runs a shoal command that must succeed, and returns its stdout.
func (h *host) run(args ...string) string {
	h.t.Helper()
	return h.exits(0, "", nil, patiently(args)...)
}

// refuses runs a shoal command that must fail, and say so in some words.
func (h *host) refuses(message string, args ...string) {
	h.t.Helper()
	h.exits(1, message, nil, patiently(args)...)
}

func (h *host) status() (s rados.Status) {
	h.t.Helper()
	must(h.t, json.Unmarshal([]byte(h.run("status", "--json")), &s))
	return s
}

const hostObjectSize = 1 << 20

// put stores bytes that depend only on the object's name.
func (h *host) put(object string) {
	h.t.Helper()
	h.exits(0, "", stream(object, hostObjectSize), patiently([]string{"put", object, "-"})...)
}

// verify checks an object that put stored.
func (h *host) verify(object string) {
	h.t.Helper()
	if h.run("get", object, "-") != string(content(object, hostObjectSize)) {
		h.t.Fatalf("on %s, %s is not what was stored", h.name, object)
	}
}

// join joins the host with a new token from another.
func (h *host) join(member *host, flags ...string) {
	h.t.Helper()
	h.exits(0, "has joined", strings.NewReader(member.run("token", "create")), patiently(append([]string{"cluster", "join", "-"}, flags...))...)
}

// form makes a cluster of three hosts as a user would. Host i gets mon.i, and osd.i
// on /dev/vdb. The cluster has a clean pool "p". flags may be nil.
func form(hosts []*host, flags func(*host) []string) {
	first := hosts[0]
	first.t.Helper()
	if flags == nil {
		flags = func(*host) []string { return nil }
	}
	lines := strings.Split(first.run(append([]string{"cluster", "init"}, flags(first)...)...), "\n")
	for i, h := range hosts[1:] {
		h.run(append(strings.Fields(lines[i])[1:], flags(h)...)...)
	}
	for _, h := range hosts {
		h.addDisk("/dev/vdb")
		h.run("osd", "add", "/dev/vdb")
	}
	first.run("config", "set", "slow_ping", "never") // See startLab.
	first.run("pool", "create", "p")
	first.run("wait")
}

// threeHosts forms a cluster of node1, node2 and node3, at 10.7.0.1 to 10.7.0.3.
func threeHosts(t *testing.T) (*site, []*host) {
	t.Helper()
	s := newSite(t)
	hosts := []*host{s.host("node1", "10.7.0.1/24"), s.host("node2", "10.7.0.2/24"), s.host("node3", "10.7.0.3/24")}
	form(hosts, nil)
	return s, hosts
}
