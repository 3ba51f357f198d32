package mount

import (
	"encoding/binary"
	"fmt"
	"os"
	"syscall"
	"testing"

	"github.com/hanwen/go-fuse/v2/fuse"
)

// A read that succeeds with no bytes is the end of the file, or a page of zeros.
func TestFailedReadReachesTheKernel(t *testing.T) {
	fs := newFileSystem(nil)
	fs.closing.Store(true)
	const opRead = 15
	request, err := binary.Append(nil, binary.NativeEndian, fuse.ReadIn{InHeader: fuse.InHeader{Opcode: opRead, NodeId: 2}, Size: 4096})
	if err != nil {
		t.Fatal(err)
	}
	reply := make([]byte, 8192)
	_, status := fuse.NewProtocolServer(fs, &fuse.MountOptions{}).HandleRequest([][]byte{request}, [][]byte{reply})
	var header fuse.OutHeader
	if _, err := binary.Decode(reply, binary.NativeEndian, &header); err != nil || !status.Ok() {
		t.Fatal(err, status)
	}
	if header.Status != -int32(syscall.ENOTCONN) {
		t.Errorf("the kernel got status %d, want ENOTCONN", header.Status)
	}
	// The server of a real mount takes the status from any result.
	if result, _ := fs.Read(nil, &fuse.ReadIn{Size: 4096}, reply); result != nil {
		t.Error("a failed read has a result")
	}
}

func TestSignalsThatEndACall(t *testing.T) {
	handled := signalSet(syscall.SIGALRM, syscall.SIGINT, syscall.SIGCHLD)
	for _, c := range []struct {
		name                 string
		own, shared, blocked uint64
		want                 bool
	}{
		{name: "none"},
		{name: "a timer with a handler", shared: signalSet(syscall.SIGALRM)},
		{name: "a child, and a suspension", shared: signalSet(syscall.SIGCHLD, syscall.SIGTSTP)},
		{name: "blocked", shared: signalSet(syscall.SIGTERM), blocked: signalSet(syscall.SIGTERM)},
		{name: "Ctrl-C with a handler", shared: signalSet(syscall.SIGINT), want: true},
		{name: "a kill after a timer", own: signalSet(syscall.SIGKILL), shared: signalSet(syscall.SIGALRM), want: true},
		{name: "fatal for want of a handler", shared: signalSet(syscall.SIGABRT), want: true},
	} {
		status := fmt.Sprintf("Name:\tx\nSigPnd:\t%016x\nShdPnd:\t%016x\nSigBlk:\t%016x\nSigCgt:\t%016x\n", c.own, c.shared, c.blocked, handled)
		if got := toldToStop(status); got != c.want {
			t.Errorf("%s: got %v", c.name, got)
		}
	}
	if own, err := os.ReadFile("/proc/self/status"); err != nil || toldToStop(string(own)) {
		t.Errorf("this process is taken to be stopping: %v\n%s", err, own)
	}
	if !toldToStop("") {
		t.Error("a status that cannot be read leaves the call stuck")
	}
}
