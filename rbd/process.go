package rbd

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"syscall"
)

// machine names this boot of this kernel, and the namespace that numbers this
// process. It is empty except on Linux.
var machine = sync.OnceValue(func() string {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return ""
	}
	pids, err := os.Readlink("/proc/self/ns/pid")
	if err != nil {
		return ""
	}
	return strings.TrimSpace(string(boot)) + " " + pids
})

// processEnded reports whether an owner is known to be dead, which spares a
// restarted server the wait. Safety rests on the fence, not on this.
func processEnded(o *owner) bool {
	if o.Machine == "" || o.Machine != machine() || o.PID <= 0 {
		return false
	}
	p, err := os.FindProcess(o.PID)
	if err != nil {
		return false
	}
	defer func() { _ = p.Release() }()
	if errors.Is(p.Signal(syscall.Signal(0)), os.ErrProcessDone) {
		return true
	}
	// A process that its parent has yet to wait for still takes signals.
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", o.PID))
	return bytes.HasPrefix(stat[bytes.LastIndexByte(stat, ')')+1:], []byte(" Z"))
}
