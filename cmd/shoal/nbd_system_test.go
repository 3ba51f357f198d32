//go:build system && linux

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/testcert"
)

func TestSystemNBD(t *testing.T) {
	l := startLab(t, "--mons", "1")
	sub := func(t *testing.T, name string, parallel bool, test func(*testLab)) {
		t.Run(name, func(t *testing.T) {
			if parallel {
				t.Parallel()
			}
			test(&testLab{t, testContext(t), l.dir})
		})
	}
	t.Run("healthy", func(t *testing.T) {
		sub(t, "frozen server", true, takeOverFromFrozenServer)
		sub(t, "fio", true, verifyWithFio)
		sub(t, "copies", true, copyWithQemuAndLibnbd)
		sub(t, "snapshot and resize", true, snapshotAndResizeWhileServed)
		sub(t, "TLS", true, connectWithTLS)
		sub(t, "restarts", true, restartUnderGuest)
	})
	sub(t, "ext4", false, ext4WhileOSDsDie)
	sub(t, "outage", false, func(l *testLab) { outlastOutage(l, 16*time.Second) })
}

func TestSystemNBDOnACodedPool(t *testing.T) {
	l, daemons := startCodedLab(t, "4+2", 6)
	verifyWithFio(l)
	l.run("rbd", "rm", "p/fio", "--yes")
	copyWithQemuAndLibnbd(l)
	l.scrubRepairs(0)
	l.destroy("osd.2")
	verifyWithFio(l)
	l.fsckAll(daemons...)
}

// serveNew creates an image and serves it on a socket.
func (l *testLab) serveNew(image, size string, flags ...string) (s nbdServer, socket string) {
	l.t.Helper()
	l.run("rbd", "create", image, "--size", size)
	socket = filepath.Join(shortDir(l.t), "s")
	return l.serveNBD(append([]string{image, "--socket", socket}, flags...)...), socket
}

// qemuRuns runs qemu-io commands, which must succeed.
func (l *testLab) qemuRuns(url string, commands ...string) {
	l.t.Helper()
	args := []string{"-f", "raw", url}
	if strings.Contains(url, "@") {
		args = append(args, "-r")
	}
	for _, command := range commands {
		args = append(args, "-c", command)
	}
	l.tool("qemu-io", args...)
}

func (l *testLab) toolRefuses(message, name string, args ...string) {
	l.t.Helper()
	if out, err := l.toolCommand(name, args...).CombinedOutput(); err == nil || len(out) == 0 || !bytes.Contains(out, []byte(message)) {
		l.t.Fatalf("%s %q: got %v and %q; want a failure with %q", name, args, err, out, message)
	}
}

// dataBytes is how much of an export block status reports as data.
func (l *testLab) dataBytes(url string) (n int64) {
	l.t.Helper()
	var runs []struct{ Length, Type int64 }
	must(l.t, json.Unmarshal([]byte(l.tool("nbdinfo", "--map", "--json", url)), &runs))
	for _, run := range runs {
		if run.Type == 0 {
			n += run.Length
		}
	}
	return n
}

func verifyWithFio(l *testLab) {
	s, _ := l.serveNew("p/fio", "24M")
	// Three connections at once, on a third each.
	l.tool("fio", "--ioengine=nbd", "--uri="+s.url, "--size=8m", "--verify=crc32c", "--verify_fatal=1", "--verify_state_save=0",
		"--name=small", "--rw=randwrite", "--bs=4k", "--iodepth=128", "--fsync=100",
		"--name=mixed", "--rw=randrw", "--bsrange=512-256k", "--iodepth=16", "--offset=8m",
		"--name=large", "--rw=write", "--bs=1m", "--iodepth=4", "--offset=16m")
	l.tool("fio", "--ioengine=nbd", "--uri="+s.url, "--name=trim", "--rw=randtrim", "--bs=1m", "--size=24m", "--iodepth=8")
	if n := l.dataBytes(s.url); n != 0 {
		l.t.Errorf("%d bytes are left after the trims", n)
	}
	s.stop()
}

func copyWithQemuAndLibnbd(l *testLab) {
	dir := l.t.TempDir()
	raw, qcow2, back := filepath.Join(dir, "raw"), filepath.Join(dir, "qcow2"), filepath.Join(dir, "back")
	disk := make([]byte, 32<<20)
	copy(disk, content("boot", 4096))
	copy(disk[3<<20+512:], content("across objects", 6<<20))
	copy(disk[len(disk)-1000:], content("end", 1000))
	must(l.t, os.WriteFile(raw, disk, 0o600))
	l.tool("qemu-img", "convert", "-f", "raw", "-O", "qcow2", raw, qcow2)

	s, _ := l.serveNew("p/copies", "32M")
	l.qemuRuns(s.url, "write -P 1 20M 2M")
	l.tool("qemu-img", "convert", "-n", "-W", "-O", "raw", qcow2, s.url)
	l.tool("qemu-img", "compare", "-F", "raw", qcow2, s.url)
	if n := l.dataBytes(s.url); n < 6<<20 || n > 7<<20 {
		l.t.Errorf("%d bytes are data; want a little over 6 MiB", n)
	}
	for _, ability := range []string{"flush", "fua", "trim", "zero", "fast-zero", "cache", "df", "multi-conn", "structured-reply"} {
		l.tool("nbdinfo", "--can", ability, s.url)
	}
	l.tool("nbdcopy", "--connections=4", "--threads=4", s.url, back)
	l.tool("cmp", raw, back)

	slices.Reverse(disk)
	must(l.t, os.WriteFile(raw, disk, 0o600))
	l.tool("nbdcopy", "--connections=4", "--threads=4", "--flush", raw, s.url)
	l.tool("qemu-img", "convert", "-f", "raw", s.url, back)
	l.tool("cmp", raw, back)
	s.stop()

	s, _ = l.serveNew("p/huge", "100T")
	l.qemuRuns(s.url, "write -f -P 7 5T 64k", "write -P 8 4194301 7", "flush", "read -P 7 5T 64k", "read -P 0 1T 64k", "read -P 8 4194301 7",
		"write -z 5T 1k", "write -z -u 5497558139904 1k", "read -P 0 5T 2k", "read -P 7 5497558140928 62k", "discard 5T 1G", "read -P 0 5T 64k")
	s.stop()
}

func snapshotAndResizeWhileServed(l *testLab) {
	s, socket := l.serveNew("p/live", "8M")
	guest := l.qemuIO(socket, 0)
	must(l.t, guest.do("write -P 1 0 1M"))
	l.run("rbd", "snap", "create", "p/live@one")
	must(l.t, guest.do("write -P 2 0 512k"))
	l.run("rbd", "resize", "p/live", "--size", "16M")
	must(l.t, guest.do("read -P 2 0 512k"))

	var list struct {
		Exports []struct {
			Name     string `json:"export-name"`
			Size     int64  `json:"export-size"`
			ReadOnly bool   `json:"is_read_only"`
		}
	}
	must(l.t, json.Unmarshal([]byte(l.tool("nbdinfo", "--list", "--json", s.url)), &list))
	if got, want := fmt.Sprint(list.Exports), "[{live 16777216 false} {live@one 8388608 true}]"; got != want {
		l.t.Errorf("the exports are %s; want %s", got, want)
	}
	snapshot := "nbd+unix:///live@one?socket=" + socket
	l.qemuRuns(s.url, "write -P 3 15M 1M", "read -P 3 15M 1M", "read -P 1 512k 512k")
	l.qemuRuns(snapshot, "read -P 1 0 1M")

	alone := l.serveNBD("p/live@one", "--listen", "0")
	l.tool("nbdinfo", "--is", "read-only", alone.url)
	l.tool("qemu-img", "compare", "-f", "raw", "-F", "raw", snapshot, alone.url)
	alone.stop()

	// The listing and the exports follow a rename.
	l.run("rbd", "rename", "p/live", "p/renamed")
	l.run("rbd", "snap", "create", "p/renamed@two")
	l.qemuRuns("nbd+unix:///live@two?socket="+socket, "read -P 2 0 512k")
	l.run("rbd", "snap", "rm", "p/renamed@one", "--yes")
	l.toolRefuses("no such snapshot", "qemu-img", "info", snapshot)
	s.stop()
}

func connectWithTLS(l *testLab) {
	certs := testcert.Folder(l.t)
	l.run("rbd", "create", "p/tls", "--size", "8M")
	s := l.serveNBD("p/tls", "--listen", "127.0.0.1:0", "--tls", certs)
	port, ok := strings.CutPrefix(s.url, "nbds://127.0.0.1:")
	if !ok {
		l.t.Fatalf("the URL is %s", s.url)
	}
	qemu := func(dir string, commands ...string) []string {
		return append([]string{"--object", "tls-creds-x509,id=tls,endpoint=client,dir=" + dir,
			"--image-opts", "driver=nbd,host=127.0.0.1,tls-creds=tls,port=" + port}, commands...)
	}
	l.tool("qemu-io", qemu(certs, "-c", "write -P 9 1M 5M", "-c", "read -P 9 1M 5M")...)
	want := slices.Concat(make([]byte, 1<<20), bytes.Repeat([]byte{9}, 5<<20), make([]byte, 2<<20))
	if l.tool("nbdcopy", s.url+"?tls-certificates="+certs, "-") != string(want) {
		l.t.Error("nbdcopy read other bytes than qemu wrote")
	}
	l.toolRefuses("TLS", "nbdinfo", "nbd://127.0.0.1:"+port)
	must(l.t, os.Remove(filepath.Join(certs, "client-cert.pem")))
	must(l.t, os.Remove(filepath.Join(certs, "client-key.pem")))
	l.toolRefuses("TLS", "qemu-io", qemu(certs, "-c", "read 0 512")...)
	s.stop()
}

func restartUnderGuest(l *testLab) {
	s, socket := l.serveNew("p/restarts", fmt.Sprint(guestImageSize))
	g := l.startGuestLoad("p/restarts", socket)
	for range 2 {
		must(l.t, s.Process.Kill())
		_ = s.Wait()
		s = l.serveNBD("p/restarts", "--socket", socket)
		g.advance()

		s.stop()
		if info := l.run("rbd", "status", "p/restarts", "--json"); strings.Contains(info, socket) {
			l.t.Errorf("the server did not let go of the image: %s", info)
		}
		s = l.serveNBD("p/restarts", "--socket", socket)
		g.advance()

		next := l.serveNBD("p/restarts", "--socket", socket, "--hand-over")
		l.exits(s.Cmd, 1, "another owner")
		s = next
		g.advance()
	}
	g.finish()
	s.stop()
}

func takeOverFromFrozenServer(l *testLab) {
	old, socket := l.serveNew("p/frozen", "8M")
	late := l.qemuIO(socket, 0)
	must(l.t, late.do("write -P 1 0 128k"))
	must(l.t, old.Process.Signal(syscall.SIGSTOP))
	eventually(l.t, "the server to stop", func() bool { return strings.HasPrefix(procStatus(old.Process.Pid, "State"), "T") })
	must(l.t, late.send("write -P 2 0 128k"))

	s := l.serveNBD("p/frozen", "--socket", socket+"2")
	l.qemuRuns(s.url, "read -P 1 0 128k", "write -P 3 0 64k")
	must(l.t, old.Process.Signal(syscall.SIGCONT))
	if late.result() == nil {
		l.t.Error("the late write was acknowledged")
	}
	l.exits(old.Cmd, 1, "another owner")
	l.qemuRuns(s.url, "read -P 3 0 64k", "read -P 1 64k 64k")
	s.stop()
}

func ext4WhileOSDsDie(l *testLab) {
	source := filepath.Join(strings.TrimSpace(l.tool("go", "env", "GOROOT")), "src")
	s, _ := l.serveNew("p/ext4", "256M")
	mnt := l.t.TempDir()
	device, detach := l.loopOn(s.url)
	l.tool("mkfs.ext4", "-q", "-b", "4096", device)
	l.tool("mount", device, mnt)
	l.t.Cleanup(func() { _ = syscall.Unmount(mnt, syscall.MNT_DETACH) })

	// whileKilling kills an OSD under a command, which its writes cannot get past before that.
	whileKilling := func(osd, script string) {
		l.signal(syscall.SIGSTOP, osds...)
		cmd := l.toolCommand("sh", "-ec", script, source, mnt)
		cmd.Stderr = new(bytes.Buffer)
		err := cmd.Start()
		time.Sleep(300 * time.Millisecond)
		l.signal(syscall.SIGCONT, osds...)
		l.signal(syscall.SIGKILL, osd)
		must(l.t, err)
		l.exits(cmd, 0, "")
		l.run("lab", "start", l.dir, osd)
		l.run("wait")
	}
	whileKilling("osd.0", `cp -rL "$0/net" "$0/go" "$1"; sync -f "$1"`)
	whileKilling("osd.1", `cp -rL "$0/runtime" "$1"; sync -f "$1"; rm -r "$1/runtime"; sync -f "$1"`)
	before := l.dataBytes(s.url)
	whileKilling("osd.2", `fstrim "$1"`)
	if after := l.dataBytes(s.url); after > before-5<<20 {
		l.t.Errorf("fstrim took the data from %d to %d bytes", before, after)
	}
	l.tool("umount", mnt)
	detach()
	s.stop()

	// A new server and device have nothing cached.
	s = l.serveNBD("p/ext4", "--listen", "0")
	device, detach = l.loopOn(s.url)
	l.tool("e2fsck", "-fn", device)
	l.tool("mount", "-o", "ro", device, mnt)
	for _, tree := range []string{"net", "go"} {
		l.tool("diff", "-r", filepath.Join(source, tree), filepath.Join(mnt, tree))
	}
	l.tool("umount", mnt)
	detach()
	s.stop()
}
