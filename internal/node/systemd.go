package node

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/shoal-storage/shoal/internal/lab"
	"github.com/shoal-storage/shoal/internal/sleep"
)

// The units in packaging/systemd.
const (
	targetUnit = "shoal.target"
	monUnit    = "shoal-mon.service"
	osdUnit    = "shoal-osd@%d.service"
)

var unitDirs = []string{"/etc/systemd/system", "/usr/local/lib/systemd/system", "/usr/lib/systemd/system", "/lib/systemd/system"}

// Systemd reports whether systemd runs this host's daemons. The units know only
// the default folder.
func (n *Node) Systemd() bool {
	return n.Dir == DefaultDir && exists("/run/systemd/system") &&
		slices.ContainsFunc(unitDirs, func(dir string) bool { return exists(filepath.Join(dir, targetUnit)) })
}

type systemd struct{}

func unit(d Daemon) string {
	if d.Kind == lab.Mon {
		return monUnit
	}
	return fmt.Sprintf(osdUnit, d.ID)
}

func systemctl(ctx context.Context, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "systemctl", append([]string{"--no-ask-password"}, args...)...)
	var stderr bytes.Buffer
	cmd.Stderr, cmd.WaitDelay = &stderr, time.Second
	out, err := cmd.Output()
	if err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return "", fmt.Errorf("systemctl %s: %w: %s", strings.Join(args, " "), err, bytes.TrimSpace(stderr.Bytes()))
	}
	return strings.TrimSpace(string(out)), nil
}

func (s systemd) start(ctx context.Context, d Daemon) error {
	if _, err := systemctl(ctx, "enable", targetUnit, unit(d)); err != nil {
		return err
	}
	// A unit that has hit its start limit needs this. For one that is not loaded it fails.
	_, _ = systemctl(ctx, "reset-failed", unit(d))
	if _, err := systemctl(ctx, "start", unit(d)); err != nil {
		return err
	}
	for {
		if _, serving, err := lab.Claimant(d.Dir); serving || err != nil {
			return err
		}
		state, err := systemctl(ctx, "show", "--property=ActiveState", "--value", unit(d))
		if err == nil && state != "active" {
			return fmt.Errorf("%v did not start; see %s", d.Daemon, s.logs(d))
		}
		if err == nil {
			err = sleep.ForCause(ctx, poll)
		}
		if err != nil {
			return fmt.Errorf("waiting for %v to start; see %s: %w", d.Daemon, s.logs(d), err)
		}
	}
}

func (systemd) stop(ctx context.Context, d Daemon) error {
	if _, err := systemctl(ctx, "stop", unit(d)); err != nil {
		return err
	}
	pid, err := d.PID()
	if pid != 0 {
		return fmt.Errorf("%v runs outside systemd, as process %d; stop that first", d.Daemon, pid)
	}
	return err
}

func (systemd) forget(ctx context.Context, d Daemon) error {
	_, err := systemctl(ctx, "disable", unit(d))
	return err
}

func (systemd) logs(d Daemon) string { return fmt.Sprintf(`"journalctl -u %s"`, unit(d)) }
