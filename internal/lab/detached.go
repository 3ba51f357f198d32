package lab

import (
	"context"
	"os"
	"os/exec"
	"time"
)

// Detached runs a daemon outside a lab in the way that a lab does.
type Detached struct{ p process }

// NewDetached describes the daemon whose folder is dir. Its pid file and log go
// into the folders "run" and "log" of root. prepare may adjust its command.
func NewDetached(d Daemon, dir, root string, prepare func(*exec.Cmd)) (Detached, error) {
	program, err := os.Executable()
	return Detached{process{Daemon: d, dir: dir, root: root, program: program, prepare: prepare}}, err
}

// Start returns once the daemon listens, whether or not it had to be started.
func (d Detached) Start(ctx context.Context) error {
	_, err := d.p.start(ctx)
	if pid, _, _ := claimant(d.p.dir); err != nil && pid != 0 {
		// A command that was killed had started one, which took the folder first.
		_, err = d.p.start(ctx)
	}
	return err
}

// Stop returns once the daemon has exited. It is killed after grace.
func (d Detached) Stop(ctx context.Context, grace time.Duration) error {
	_, err := d.p.stop(ctx, grace)
	return err
}

// Log is the path of the daemon's log.
func (d Detached) Log() string { return d.p.logFile() }

// Claimant returns the process that runs the daemon in dir, or 0, and whether
// that has finished starting. A daemon must not ask about itself, since that
// would drop its claim.
func Claimant(dir string) (pid int, serving bool, err error) { return claimant(dir) }
