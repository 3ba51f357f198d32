package mount

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/shoal-storage/shoal/internal/fs/meta"
)

// Few programs expect EINTR from a disk, and the kernel interrupts for any signal that
// has a handler, such as the timer of a progress meter. So only a stuck call gives it, and
// only to a program that is to stop.
const (
	interruptAfter = time.Second
	signalPoll     = 50 * time.Millisecond
)

// caller is the thread that waits for a request.
type caller struct {
	thread    uint32 // Zero if it is outside this process's PID namespace.
	interrupt <-chan struct{}
}

// awaitStop returns when the caller is told to stop, or ctx ends.
func (c caller) awaitStop(ctx context.Context) {
	select {
	case <-c.interrupt:
	case <-ctx.Done():
		return
	}
	for { // The kernel tells only of the first signal.
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", c.thread))
		if err != nil || toldToStop(string(status)) || meta.Sleep(ctx, signalPoll) != nil {
			return
		}
	}
}

func signalSet(signals ...syscall.Signal) (set uint64) {
	for _, s := range signals {
		set |= 1 << (s - 1)
	}
	return set
}

var (
	stopRequests = signalSet(syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM)
	neverFatal   = signalSet(syscall.SIGCHLD, syscall.SIGCONT, syscall.SIGURG, syscall.SIGWINCH,
		syscall.SIGSTOP, syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU)
)

// toldToStop reports whether a thread's status in /proc shows a signal that will kill it,
// or that asks it to end. In doubt it does, so that no process is ever stuck.
func toldToStop(status string) bool {
	var sets [4]uint64
	for i, name := range [...]string{"SigPnd", "ShdPnd", "SigBlk", "SigCgt"} {
		_, rest, _ := strings.Cut(status, "\n"+name+":\t")
		value, _, _ := strings.Cut(rest, "\n")
		var err error
		if sets[i], err = strconv.ParseUint(value, 16, 64); err != nil {
			return true
		}
	}
	pending, handled := (sets[0]|sets[1])&^sets[2], sets[3]
	return pending&stopRequests != 0 || pending&^handled&^neverFatal != 0
}
