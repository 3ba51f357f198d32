//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shoal-storage/shoal/internal/sleep"
)

const (
	// toolLimit is longer than any load or fill, and ends a tool that hangs.
	toolLimit = 30 * time.Minute
	// startLimit bounds the start or the stop of a cluster.
	startLimit = 3 * time.Minute
)

// command is killed when ctx ends. It has a process group of its own, so
// Ctrl-C reaches only this program, which then stops things in order.
func command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Env = append(os.Environ(), "LC_ALL=C")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = 10 * time.Second
	return cmd
}

// stream runs a tool to its end, and gives its stdout to read as it comes.
func stream(ctx context.Context, read func(io.Reader) error, name string, args ...string) error {
	return supervise(ctx, func(_ int, r io.Reader) error { return read(r) }, name, args...)
}

// supervise is stream, and also tells the process's id.
func supervise(ctx context.Context, read func(pid int, stdout io.Reader) error, name string, args ...string) error {
	limited, cancel := context.WithTimeout(ctx, toolLimit)
	defer cancel()
	cmd := command(limited, name, args...)
	var stdout, stderr bytes.Buffer
	cmd.Stderr = &stderr
	pipe, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err = cmd.Start(); err == nil {
		if err = read(cmd.Process.Pid, io.TeeReader(pipe, &stdout)); err != nil {
			cancel()
		}
		err = errors.Join(err, cmd.Wait())
	}
	if err == nil {
		return nil
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return context.Cause(ctx)
	}
	return fmt.Errorf("%v: %w\n%s", cmd, err, tail(stdout.String()+stderr.String()))
}

// output runs a tool to its end, and returns its stdout.
func output(ctx context.Context, name string, args ...string) (string, error) {
	var out []byte
	err := stream(ctx, func(r io.Reader) (err error) {
		out, err = io.ReadAll(r)
		return err
	}, name, args...)
	return string(out), err
}

// finish runs a tool that starts or stops daemons, and lets no signal interrupt
// it: a daemon that was half started could appear after the clean-up.
func finish(name string, args ...string) error {
	ctx, cancel := context.WithTimeout(context.Background(), startLimit)
	defer cancel()
	_, err := output(ctx, name, args...)
	return err
}

func tail(text string) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(0, len(lines)-15):], "\n")
}

// await polls until done says so, or fails.
func await(ctx context.Context, what string, every time.Duration, done func() (bool, error)) error {
	for start := time.Now(); time.Since(start) < startLimit; {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if err := sleep.ForCause(ctx, every); err != nil {
			return err
		}
	}
	return fmt.Errorf("waited %v for %s", startLimit, what)
}

// daemonPID reads the file that either kind of cluster keeps for a daemon.
func daemonPID(cluster, daemon string) (int, error) {
	text, err := os.ReadFile(filepath.Join(cluster, "run", daemon+".pid"))
	if err != nil {
		return 0, err
	}
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil || pid <= 1 {
		return 0, fmt.Errorf("%s has the process id %q", daemon, text)
	}
	return pid, nil
}

func osdName(id int) string { return fmt.Sprintf("osd.%d", id) }

// peakMemory gives the most that each of a cluster's OSDs has had resident, in MiB.
func peakMemory(cluster string, osds int) (sample, error) {
	var peaks sample
	for id := range osds {
		pid, err := daemonPID(cluster, osdName(id))
		if err != nil {
			return nil, err
		}
		peak, err := peakOf(pid)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", osdName(id), err)
		}
		peaks = append(peaks, peak)
	}
	return peaks, nil
}

// peakOf gives the most that a process has had resident, in MiB.
func peakOf(pid int) (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, fmt.Errorf("the process has died: %w", err)
	}
	return parsePeak(string(status))
}

// cpuTime is what all of a process's threads have used. Unlike the figures in
// /proc, it is not rounded to ticks.
func cpuTime(pid int) (time.Duration, error) {
	// The clock's id, as clock_getcpuclockid(3) makes it.
	const scheduled = 2
	var t unix.Timespec
	err := unix.ClockGettime(int32(^pid<<3|scheduled), &t)
	return time.Duration(t.Nano()), err
}
