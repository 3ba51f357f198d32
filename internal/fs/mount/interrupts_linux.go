package mount

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/shoal-storage/shoal/internal/sleep"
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
func (c caller) awaitStop(ctx context.Context, stopped *stoppedProcesses) {
	// No signal reaches a process that closes its files as it exits, not even SIGKILL.
	if exiting, killed := exitState(c.proc("stat")); exiting && (killed || stopped.has(processIn(c.proc("status")))) {
		return
	}
	select {
	case <-c.interrupt:
	case <-ctx.Done():
		return
	}
	for { // The kernel tells only of the first signal.
		if status := c.proc("status"); toldToStop(status) {
			stopped.add(processIn(status))
			return
		}
		if sleep.For(ctx, signalPoll) != nil {
			return
		}
	}
}

// proc returns one of the thread's files in /proc, or nothing.
func (c caller) proc(name string) string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", c.thread, name))
	return string(text)
}

func statusField(status, name string) string {
	_, rest, _ := strings.Cut(status, "\n"+name+":\t")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}

// processIn gives 0 for a status that cannot be read.
func processIn(status string) int {
	id, _ := strconv.Atoi(statusField(status, "Tgid"))
	return id
}

// exitState reads from a thread's stat in /proc whether it is exiting, and for a signal.
func exitState(stat string) (exiting, killed bool) {
	const first, flagsField, codeField, exitingFlag = 3, 9, 52, 4 // As proc(5) numbers them.
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if len(fields) <= codeField-first {
		return false, false
	}
	flags, _ := strconv.ParseUint(fields[flagsField-first], 10, 64) // In doubt, it is waited for.
	code, _ := strconv.Atoi(fields[codeField-first])
	return flags&exitingFlag != 0, syscall.WaitStatus(code).Signaled()
}

// stoppedProcesses are the latest that had a call ended.
type stoppedProcesses struct {
	mu   sync.Mutex
	ids  [256]int
	next uint8
}

func (s *stoppedProcesses) add(id int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ids[s.next] = id
	s.next++
}

func (s *stoppedProcesses) has(id int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return id != 0 && slices.Contains(s.ids[:], id)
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
		var err error
		if sets[i], err = strconv.ParseUint(statusField(status, name), 16, 64); err != nil {
			return true
		}
	}
	pending, handled := (sets[0]|sets[1])&^sets[2], sets[3]
	return pending&stopRequests != 0 || pending&^handled&^neverFatal != 0
}
