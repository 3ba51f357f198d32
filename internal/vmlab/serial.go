//go:build linux

package vmlab

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
)

// maxReply covers the most that guest/listen sends.
const maxReply = 1 << 20

// dial names the socket through an open folder, which keeps its path short.
func (vm *VM) dial(ctx context.Context, socket string) (net.Conn, error) {
	if pid, err := vm.pid(); pid == 0 {
		return nil, cmp.Or(err, fmt.Errorf(`%s is off; "make vm-lab" starts it`, vm.Name))
	}
	dir, err := os.Open(vm.lab.dir)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return new(net.Dialer).DialContext(ctx, "unix", fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), vm.file(socket)))
}

// Console connects to the first serial port, which has a root shell. A second
// connection is silent until the first has ended.
func (vm *VM) Console(ctx context.Context) (net.Conn, error) { return vm.dial(ctx, consoleSocket) }

// Run runs a script as root under "sh -e", and returns the last 256 KiB of its
// stdout. Its stderr is in the error. A machine runs one caller's script at a time.
func (vm *VM) Run(ctx context.Context, script string) (string, error) {
	conn, err := vm.dial(ctx, commandSocket)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	// The id tells this reply from one that an earlier caller gave up on, and the
	// first newline ends what that caller may have left half sent.
	id := rand.Text()
	if _, err := fmt.Fprintf(conn, "\nrun %s %s end\n", id, base64.StdEncoding.EncodeToString([]byte(script))); err != nil {
		return "", fmt.Errorf("%s: %w", vm.Name, cmp.Or(context.Cause(ctx), err))
	}
	replies := bufio.NewScanner(conn)
	replies.Buffer(nil, maxReply)
	for replies.Scan() {
		f := strings.Split(replies.Text(), " ")
		if len(f) != 4 || f[0] != id {
			continue
		}
		stdout, badOut := base64.StdEncoding.DecodeString(f[2])
		stderr, badErr := base64.StdEncoding.DecodeString(f[3])
		if err = errors.Join(badOut, badErr); err == nil && f[1] != "0" {
			err = fmt.Errorf("%s: exit status %s: %s", vm.Name, f[1], strings.TrimSpace(string(stderr)))
		}
		return string(stdout), err
	}
	return "", fmt.Errorf("%s did not answer: %w", vm.Name, cmp.Or(context.Cause(ctx), replies.Err(), io.EOF))
}

// lines runs a command that prints at least one.
func (vm *VM) lines(ctx context.Context, command string) ([]string, error) {
	out, err := vm.Run(ctx, command)
	return strings.Split(strings.TrimSpace(out), "\n"), err
}
