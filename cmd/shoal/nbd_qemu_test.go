//go:build (system || soak) && linux

package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

func (l *testLab) toolCommand(name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(l.ctx, name, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

// tool runs another project's program, which must succeed, and returns its output.
func (l *testLab) tool(name string, args ...string) string {
	l.t.Helper()
	out, err := l.toolCommand(name, args...).CombinedOutput()
	if err != nil {
		l.t.Fatalf("%s %q: %v: %s", name, args, err, out)
	}
	return string(out)
}

// qemuIO is a qemu-io that takes commands one at a time.
type qemuIO struct {
	in  io.Writer
	out *bufio.Reader
}

// qemuIO connects to a socket, and reconnects for a number of seconds.
func (l *testLab) qemuIO(socket string, reconnect int) *qemuIO {
	l.t.Helper()
	cmd := l.toolCommand("qemu-io", "--image-opts",
		fmt.Sprintf("driver=nbd,server.type=unix,server.path=%s,reconnect-delay=%d", socket, reconnect))
	in, err := cmd.StdinPipe()
	must(l.t, err)
	out, err := cmd.StdoutPipe()
	must(l.t, err)
	cmd.Stderr = cmd.Stdout
	l.start(cmd)
	q := &qemuIO{in, bufio.NewReader(out)}
	must(l.t, q.result())
	return q
}

func (q *qemuIO) send(format string, args ...any) error {
	_, err := fmt.Fprintf(q.in, format+"\n", args...)
	return err
}

// result reads up to the next prompt.
func (q *qemuIO) result() error {
	var said string
	for !strings.HasSuffix(said, "qemu-io> ") {
		more, err := q.out.ReadString(' ')
		if said += more; err != nil {
			return fmt.Errorf("qemu-io ended: %s", said)
		}
	}
	if strings.Contains(said, "fail") {
		return fmt.Errorf("qemu-io: %s", said)
	}
	return nil
}

func (q *qemuIO) do(format string, args ...any) error {
	if err := q.send(format, args...); err != nil {
		return err
	}
	return q.result()
}

// guestLoad writes round after round through a reconnecting qemu, and checks
// each block before it writes it again.
type guestLoad struct {
	lab    *testLab
	image  string
	model  []byte
	rounds atomic.Int64
	stop   context.CancelFunc
	ended  chan error
}

const guestImageSize = 16 << 20

func (l *testLab) startGuestLoad(image, socket string) *guestLoad {
	const block, depth, slots = 8 << 10, 16, 128
	q := l.qemuIO(socket, 3600)
	ctx, stop := context.WithCancel(l.ctx)
	g := &guestLoad{lab: l, image: image, model: make([]byte, guestImageSize), stop: stop, ended: make(chan error, 1)}
	round := func(n int) error {
		for i := range depth {
			off, pattern := (n*depth+i)%slots*(guestImageSize/slots), byte(n%251+1)
			if n*depth >= slots {
				if err := q.do("read -q -P %d %d %d", g.model[off], off, block); err != nil {
					return err
				}
			}
			copy(g.model[off:], bytes.Repeat([]byte{pattern}, block))
			if err := q.do("aio_write -q -P %d %d %d", pattern, off, block); err != nil {
				return err
			}
		}
		return q.do("aio_flush")
	}
	go func() {
		var err error
		for ; err == nil && ctx.Err() == nil; g.rounds.Add(1) {
			err = round(int(g.rounds.Load()))
		}
		g.ended <- err
	}()
	g.advance()
	return g
}

// advance waits until every block has been checked once more.
func (g *guestLoad) advance() {
	g.lab.t.Helper()
	goal := g.rounds.Load() + 10
	eventually(g.lab.t, "the guest's I/O", func() bool { return g.rounds.Load() >= goal || len(g.ended) > 0 })
	if len(g.ended) > 0 {
		g.lab.t.Fatal(<-g.ended)
	}
}

func (g *guestLoad) finish() {
	g.lab.t.Helper()
	g.stop()
	must(g.lab.t, <-g.ended)
	if g.lab.run("rbd", "export", g.image, "-") != string(g.model) {
		g.lab.t.Fatal("the image is not what the guest wrote")
	}
}

// outlastOutage kills the whole cluster under a guest, for longer than the server's --timeout.
func outlastOutage(l *testLab, outage time.Duration) {
	l.run("rbd", "create", "p/outage", "--size", fmt.Sprint(guestImageSize))
	socket := filepath.Join(shortDir(l.t), "s")
	server := l.serveNBD("p/outage", "--socket", socket, "--timeout", (outage - time.Second).String())
	g := l.startGuestLoad("p/outage", socket)

	daemons := append([]string{"mon.0"}, osds...)
	l.signal(syscall.SIGKILL, daemons...)
	before := g.rounds.Load()
	time.Sleep(outage)
	if len(g.ended) > 0 {
		l.t.Fatal(<-g.ended)
	} else if g.rounds.Load() > before+1 {
		l.t.Fatal("writes were acknowledged with no cluster")
	}
	l.tool("nbdinfo", "--size", server.url)
	l.run("lab", "up", l.dir)
	g.advance()
	l.run("rbd", "snap", "create", "p/outage@after") // The server still answers as the owner.
	g.advance()
	g.finish()
	server.stop()
}
