package control

import (
	"context"
	"os"
	"os/exec"
	"sync/atomic"
	"time"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/rados"
)

// trialPatience bounds the trial run of the program on disk.
const trialPatience = 20 * time.Second

// Restarter hears requests to restart. There is one to a process, since that is what restarts.
type Restarter struct {
	Program  string
	Requests chan auth.Identity // Who asked.
}

var restarter atomic.Pointer[Restarter]

// AllowRestart is for a process that runs one daemon and nothing else.
func AllowRestart() (*Restarter, error) {
	program, err := os.Executable() // Now, while the path is still that of the running file.
	if err != nil {
		return nil, err
	}
	r := &Restarter{Program: program, Requests: make(chan auth.Identity, 1)}
	restarter.Store(r)
	return r, nil
}

// requestRestart first tries the program, so that a broken upgrade stops no daemon.
func requestRestart(ctx context.Context, by auth.Identity) error {
	r := restarter.Load()
	if r == nil {
		return rados.Errorf(rados.Unsupported, "it runs inside another program; restart that")
	}
	ctx, cancel := context.WithTimeout(ctx, trialPatience)
	defer cancel()
	if err := exec.CommandContext(ctx, r.Program, "version").Run(); err != nil {
		return rados.Errorf(rados.Guard, "%s on its host does not run (%v), so the daemon stays as it is; install Shoal there again", r.Program, err)
	}
	select {
	case r.Requests <- by:
	default:
	}
	return nil
}
