package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/shoal-storage/shoal/internal/sleep"
)

const poll = 5 * time.Millisecond

// claimFile is in a daemon's folder. It bears its Claim and holds its address.
const claimFile = "process.lock"

// process is a daemon as the system sees it.
type process struct {
	Daemon
	dir     string // The daemon's own folder.
	root    string // Holds runDir and logDir.
	program string
	prepare func(*exec.Cmd) // Has the last word before a start.
}

func (p process) runFile(ext string) string {
	return filepath.Join(p.root, runDir, p.String()+ext)
}

func (p process) logFile() string { return filepath.Join(p.root, logDir, p.String()+".log") }

// TakeTurn waits until no other command is working on what path stands for.
func TakeTurn(ctx context.Context, path, what string) (*flock.Flock, error) {
	lock := flock.New(path)
	if _, err := lock.TryLockContext(ctx, poll); ctx.Err() != nil {
		_ = lock.Close() // It may have been taken just in time.
		return nil, fmt.Errorf("waiting for another command that is working on %s: %w", what, context.Cause(ctx))
	} else if err != nil {
		return nil, err
	}
	return lock, nil
}

// start returns once the daemon is listening, and reports whether it had to be started.
func (p process) start(ctx context.Context) (started bool, err error) {
	turn, err := TakeTurn(ctx, p.runFile(".lock"), p.String())
	if err != nil {
		return false, err
	}
	defer turn.Close()
	for last := p.recordedPID(); ; {
		pid, serving, err := claimant(p.dir)
		if err != nil {
			return false, err
		}
		if pid != 0 {
			last = pid
		}
		switch {
		case exiting(last):
		case pid == 0:
			return true, p.spawn(ctx)
		case serving:
			// It may have died between the two looks.
			if again, _, err := claimant(p.dir); err == nil && again == pid {
				return false, p.recordPID(pid)
			}
		}
		if err := sleep.ForCause(ctx, poll); err != nil {
			return false, fmt.Errorf("waiting for %v (process %d) to finish starting or closing; see %s: %w", p, last, p.logFile(), err)
		}
	}
}

func (p process) spawn(ctx context.Context) error {
	log, err := os.OpenFile(p.logFile(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	fmt.Fprintln(log, startMark) // A full disk must not keep the daemon from starting.
	cmd := exec.Command(p.program, string(p.Kind), "run", p.dir)
	cmd.Dir, cmd.Stderr = p.root, log
	detach(cmd)
	p.prepare(cmd)
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start %v: %w", p, err)
	}
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // ProcessState tells how it ended.
		close(exited)
	}()

	for err = p.recordPID(cmd.Process.Pid); err == nil; err = sleep.ForCause(ctx, poll) {
		if pid, serving, _ := claimant(p.dir); serving && pid == cmd.Process.Pid {
			return nil
		}
		select {
		case <-exited:
			_ = p.forgetPID() // A pid file alone misleads no command.
			return fmt.Errorf("%v did not start: %s\nIts log is %s", p, p.lastWords(cmd.ProcessState.String()), p.logFile())
		default:
		}
	}
	// Left alone, it could come up after a later command had found it stopped.
	_ = cmd.Process.Kill()
	<-exited
	_ = p.forgetPID()
	return fmt.Errorf("waiting for %v to start; see %s: %w", p, p.logFile(), err)
}

// addr is where the daemon listens, and empty if it waits to be rebuilt. It is an
// error if it is not running.
func (p process) addr() (string, error) {
	if _, serving, err := claimant(p.dir); err != nil {
		return "", err
	} else if !serving {
		return "", p.stoppedError()
	}
	b, err := os.ReadFile(filepath.Join(p.dir, claimFile))
	return strings.TrimSpace(string(b)), err
}

// stoppedError tells why a daemon that was running a moment ago is not.
func (p process) stoppedError() error {
	// The reason is the last thing that it writes.
	_ = p.awaitExit(context.Background(), p.recordedPID(), 2*time.Second)
	reason := p.lastWords("it logged no reason")
	return fmt.Errorf("%v has stopped: %s\nIts log is %s", p, reason, p.logFile())
}

// startMark is logged before each start, and ends what earlier runs had to say.
const startMark = "--- started by a command"

// lastWords picks the reason for an exit from a daemon's log.
func (p process) lastWords(otherwise string) string {
	log, err := os.Open(p.logFile())
	if err != nil {
		return otherwise
	}
	defer log.Close()
	const most = 1 << 20
	end, _ := log.Seek(0, io.SeekEnd)
	b, _ := io.ReadAll(io.NewSectionReader(log, max(0, end-most), most))
	text := string(b)
	text = text[max(0, strings.LastIndex(text, startMark)):]
	if _, reason, ok := strings.Cut(text, "\nshoal: "); ok {
		return strings.TrimSpace(reason)
	}
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ") {
			return strings.TrimSpace(line)
		}
	}
	return otherwise
}

// Stopped says how a daemon came to a stop.
type Stopped int

// The ways of stopping.
const (
	NotRunning Stopped = iota
	Closed
	Killed // It did not close within the time allowed.
)

// killWait bounds the wait for a killed process, which a hung disk can hold up.
const killWait = 30 * time.Second

// stop returns once the daemon's process has let go of everything.
func (p process) stop(ctx context.Context, grace time.Duration) (Stopped, error) {
	turnCtx, cancel := context.WithTimeout(ctx, grace+killWait)
	defer cancel()
	turn, err := TakeTurn(turnCtx, p.runFile(".lock"), p.String())
	if err != nil {
		return NotRunning, err
	}
	defer turn.Close()
	pid, _, err := claimant(p.dir)
	if err != nil {
		return NotRunning, err
	}
	how := NotRunning
	if pid == 0 {
		err = p.awaitExit(ctx, p.recordedPID(), killWait)
	} else {
		how, err = p.end(ctx, pid, grace)
	}
	if err != nil {
		return how, err
	}
	return how, p.forgetPID()
}

func (p process) end(ctx context.Context, pid int, grace time.Duration) (Stopped, error) {
	// On Linux the handle stays tied to this process, even if its number is given out again.
	handle, err := os.FindProcess(pid)
	if err != nil {
		return NotRunning, err
	}
	defer func() { _ = handle.Release() }()
	if again, _, err := claimant(p.dir); err != nil {
		return NotRunning, err
	} else if again != pid {
		return NotRunning, p.awaitExit(ctx, pid, killWait)
	}
	if err := terminate(handle); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return NotRunning, fmt.Errorf("stop %v (process %d): %w", p, pid, err)
	}
	if err := p.awaitExit(ctx, pid, grace); err == nil || ctx.Err() != nil {
		return Closed, err
	}
	if err := handle.Kill(); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return NotRunning, fmt.Errorf("kill %v (process %d): %w", p, pid, err)
	}
	return Killed, p.awaitExit(ctx, pid, killWait)
}

func (p process) awaitExit(ctx context.Context, pid int, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for {
		holder, _, err := claimant(p.dir)
		if err != nil {
			return err
		}
		if pid == 0 || holder != pid && !exiting(pid) {
			return nil
		}
		if err := sleep.ForCause(ctx, poll); err != nil {
			return fmt.Errorf("waiting for %v (process %d) to exit: %w", p, pid, err)
		}
	}
}

// recordedPID is only a hint of whom to wait for. It is never signalled.
func (p process) recordedPID() int {
	b, _ := os.ReadFile(p.runFile(".pid"))
	pid, _ := strconv.Atoi(strings.TrimSpace(string(b)))
	return pid
}

func (p process) recordPID(pid int) error {
	next := p.runFile(".new")
	if err := os.WriteFile(next, fmt.Appendln(nil, pid), 0o644); err != nil {
		return err
	}
	return os.Rename(next, p.runFile(".pid"))
}

func (p process) forgetPID() error {
	if err := os.Remove(p.runFile(".pid")); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}
