// Package lab runs a cluster from one folder, with a process for each daemon.
// No process supervises them: every command finds out afresh what is running.
package lab

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/shoal-storage/shoal/internal/provision"
	"github.com/shoal-storage/shoal/rados"
)

// Lab is one command's handle on a lab's folder.
type Lab struct {
	*provision.Layout
	program string   // The shoal executable.
	inUse   *os.File // Daemons inherit it, and with it a share of the folder.
}

// Create opens the lab in dir, making it first if there is none.
func Create(ctx context.Context, dir string, spec provision.Spec) (*Lab, error) {
	dir, err := makeRunDir(dir, spec, provision.Spec{})
	if err != nil {
		return nil, err
	}
	l, err := share(dir)
	if err != nil {
		return nil, err
	}
	turn, err := layoutTurn(ctx, dir)
	if err == nil {
		defer turn.Close()
		l.Layout, err = prepare(dir, spec, provision.Spec{})
	}
	if err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

// Open opens the lab in dir.
func Open(dir string) (*Lab, error) {
	layout, err := provision.Load(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf(`there is no lab in %s; check the path, or make one with "shoal lab up"`, dir)
	} else if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(layout.RunDir(), 0o700); err != nil {
		return nil, err
	}
	l, err := share(layout.Dir)
	if err != nil {
		return nil, err
	}
	l.Layout = layout
	return l, nil
}

func share(dir string) (*Lab, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	f, err := os.OpenFile(filepath.Join(dir, runDir, inUseFile), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	ok, err := tryShare(f)
	if err == nil && !ok {
		err = fmt.Errorf(`%s is in use by "shoal dev" or a program with an embedded cluster; stop that first`, dir)
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return &Lab{program: program, inUse: f}, nil
}

func layoutTurn(ctx context.Context, dir string) (*flock.Flock, error) {
	return TakeTurn(ctx, filepath.Join(dir, runDir, "layout.lock"), dir)
}

// Close lets go of the folder. The daemons run on.
func (l *Lab) Close() error { return l.inUse.Close() }

func (l *Lab) process(d Daemon) process {
	return process{Daemon: d, dir: d.Dir(l.Layout), root: l.Dir, program: l.program, prepare: func(cmd *exec.Cmd) {
		if d.Kind == Mon && os.Getenv("GOMAXPROCS") == "" {
			// A lab's monitors do little but wake for timers, which a second thread makes dearer.
			cmd.Env = append(cmd.Environ(), "GOMAXPROCS=1")
		}
		cmd.ExtraFiles = []*os.File{l.inUse}
	}}
}

// Start starts a daemon unless it is running, and reports whether it had to.
// It waits until the daemon listens or has found its store damaged, and not for
// the cluster's health.
func (l *Lab) Start(ctx context.Context, d Daemon) (started bool, err error) {
	if err := d.Check(l.Layout); err != nil {
		return false, err
	}
	if err := os.MkdirAll(filepath.Join(l.Dir, logDir), 0o700); err != nil {
		return false, err
	}
	return l.process(d).start(ctx)
}

// Damaged reports whether a daemon is running, and waits to be rebuilt.
func (l *Lab) Damaged(d Daemon) bool {
	addr, err := l.process(d).addr()
	return err == nil && addr == ""
}

// Stop asks a daemon to close, kills it if that takes longer than grace, and
// returns when it is gone.
func (l *Lab) Stop(ctx context.Context, d Daemon, grace time.Duration) (Stopped, error) {
	if err := d.Check(l.Layout); err != nil {
		return NotRunning, err
	}
	return l.process(d).stop(ctx, grace)
}

// Up starts every daemon that is not running, waits until the cluster serves,
// and writes its conf file. It calls progress whenever it has come closer.
// If a daemon fails, the others are left running: they may well be enough.
// An OSD that was declared lost or removed may fail, and is then listed.
func (l *Lab) Up(ctx context.Context, progress func()) (absent Absent, _ error) {
	all := Daemons(l.Layout)
	var (
		mu     sync.Mutex
		failed []Daemon
	)
	err := each(all, func(d Daemon) error {
		defer progress()
		_, err := l.Start(ctx, d)
		if err != nil {
			mu.Lock()
			defer mu.Unlock()
			failed = append(failed, d)
		}
		return err
	})
	if err != nil && l.excuse(ctx, &absent, failed...) {
		all, err = slices.DeleteFunc(all, func(d Daemon) bool { return slices.Contains(failed, d) }), nil
	}
	if err == nil {
		err = l.awaitServing(ctx, all, &absent, true, progress)
	}
	if err != nil {
		return Absent{}, fmt.Errorf("%w\nDaemons that did start are still running; \"shoal lab down\" stops them", err)
	}
	return absent, l.WriteConf()
}

// Add makes one more OSD, and waits until it is up. It takes the place of the
// one that it replaces, or with rados.NoOSD has a host of its own.
func (l *Lab) Add(ctx context.Context, replaces rados.OSDID, progress func()) (Daemon, error) {
	var old *provision.Predecessor
	err := l.checkQuorum()
	if err == nil && replaces != rados.NoOSD {
		old, err = l.predecessor(ctx, replaces)
	}
	if err != nil {
		return Daemon{}, err
	}
	d, err := l.formatOSD(ctx, old)
	if err != nil {
		return Daemon{}, err
	}
	progress()
	if _, err = l.Start(ctx, d); err == nil {
		err = l.awaitServing(ctx, []Daemon{d}, nil, false, progress)
	}
	if err != nil {
		return d, fmt.Errorf("%v was added, but is not up: %w", d, err)
	}
	return d, nil
}

func (l *Lab) checkQuorum() error {
	running := 0
	for _, d := range Daemons(l.Layout)[:l.Mons] {
		if _, serving, err := claimant(d.Dir(l.Layout)); err != nil {
			return err
		} else if serving {
			running++
		}
	}
	if running <= l.Mons/2 {
		return fmt.Errorf(`%d of the lab's %d monitors are running, which is no quorum; run "shoal lab up" first`, running, l.Mons)
	}
	return nil
}

func (l *Lab) formatOSD(ctx context.Context, old *provision.Predecessor) (Daemon, error) {
	turn, err := layoutTurn(ctx, l.Dir)
	if err != nil {
		return Daemon{}, err
	}
	defer turn.Close()
	// Another command may have added one since Open.
	layout, err := provision.Create(l.Dir, provision.Spec{})
	if err != nil {
		return Daemon{}, err
	}
	if err := checkRoom(l.Dir, 1, layout.OSDSize); err != nil {
		return Daemon{}, err
	}
	var id rados.OSDID
	if old == nil {
		id, err = layout.AddOSD()
	} else {
		id, err = layout.AddReplacement(*old)
	}
	if err != nil {
		return Daemon{}, err
	}
	l.Layout = layout
	return Daemon{OSD, int(id)}, formatNew(layout)
}

// Down stops every daemon as Stop does, and lists those that had to be killed.
func (l *Lab) Down(ctx context.Context, grace time.Duration) (killed []Daemon, err error) {
	var mu sync.Mutex
	stop := func(d Daemon) error {
		how, err := l.Stop(ctx, d, grace)
		if how == Killed {
			mu.Lock()
			defer mu.Unlock()
			killed = append(killed, d)
		}
		return err
	}
	// The OSDs go first, while there are monitors for them to take leave of.
	all := Daemons(l.Layout)
	err = errors.Join(each(all[l.Mons:], stop), each(all[:l.Mons], stop))
	return killed, err
}

func each(daemons []Daemon, do func(Daemon) error) error {
	errs := make([]error, len(daemons))
	var wg sync.WaitGroup
	for i, d := range daemons {
		wg.Go(func() { errs[i] = do(d) })
	}
	wg.Wait()
	return errors.Join(errs...)
}
