// Package node keeps the folder of one host of a real cluster, and runs its
// daemons: through systemd if that has their units, or else as detached processes.
//
// Every change is a series of atomic steps, and is finished by being repeated.
package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/conf"
	"github.com/shoal-storage/shoal/internal/lab"
)

// Where a host's folder is, unless a flag says otherwise.
const (
	DirEnv     = "SHOAL_NODE_DIR"
	DefaultDir = "/var/lib/shoal"
)

// What a host's folder holds beside its daemons' own.
const (
	runDir = "run"
	logDir = "log"

	commandLock = "command.lock" // One command at a time changes the host.
	filesLock   = "files.lock"   // Covers rewriting a conf file, which daemons do too.
)

const poll = 20 * time.Millisecond

// Node is a handle on a host's folder.
type Node struct {
	conf.Node
	Dir string

	// OtherClient, if set, is a client file to reach the monitors with in place of the host's own.
	OtherClient string

	// Progress is called after each step that may have taken long. It is never nil.
	Progress func()

	turn *flock.Flock
}

// resolve takes "" for $SHOAL_NODE_DIR, or else /var/lib/shoal.
func resolve(dir string) (string, error) {
	return filepath.Abs(cmp.Or(dir, os.Getenv(DirEnv), DefaultDir))
}

// Peek reads this host's folder, for a caller that changes nothing. dir may be
// empty, for the default. If the host was never set up, the error matches fs.ErrNotExist.
func Peek(dir string) (*Node, error) {
	dir, err := resolve(dir)
	if err != nil {
		return nil, err
	}
	settings, err := conf.LoadNode(dir)
	if err != nil {
		return nil, asRoot(err)
	}
	return &Node{Node: *settings, Dir: dir, Progress: func() {}}, nil
}

// Open is Peek that keeps other commands out until Close.
func Open(ctx context.Context, dir string) (*Node, error) {
	n, err := Peek(dir)
	if err != nil {
		return nil, err
	}
	if err := n.takeTurn(ctx); err != nil {
		return nil, err
	}
	settings, err := conf.LoadNode(n.Dir) // The command before may have changed it.
	if err != nil {
		return nil, errors.Join(err, n.Close())
	}
	n.Node = *settings
	return n, nil
}

// Settings are a user's choices for a new host. Each may be empty.
type Settings struct {
	Dir    string
	Client string // Else $SHOAL_CONF, else /etc/shoal/shoal.conf, or shoal.conf in a Dir that is not the default.
	Host   string // Else the system's host name, up to its first dot.
	Address
}

// Create is Open for a host that may be blank. One that has a key or a monitor
// keeps its settings, and refuses others. peers are the monitors that it is to
// reach, if it knows any.
func Create(ctx context.Context, s Settings, peers []string) (*Node, error) {
	dir, err := resolve(s.Dir)
	if err != nil {
		return nil, err
	}
	n := &Node{Dir: dir, Progress: func() {}}
	if err := n.makeDir(); err != nil {
		return nil, asRoot(err)
	}
	if err := n.takeTurn(ctx); err != nil {
		return nil, err
	}
	if err := n.settle(ctx, s, peers); err != nil {
		return nil, errors.Join(asRoot(err), n.Close())
	}
	return n, nil
}

// Close lets the next command in.
func (n *Node) Close() error {
	if n.turn == nil {
		return nil
	}
	return errors.Join(n.Own(), n.turn.Close())
}

func (n *Node) takeTurn(ctx context.Context) (err error) {
	for _, dir := range []string{runDir, logDir} {
		if err := os.MkdirAll(filepath.Join(n.Dir, dir), 0o700); err != nil {
			return asRoot(err)
		}
	}
	n.turn, err = n.lock(ctx, commandLock)
	return err
}

func (n *Node) lock(ctx context.Context, name string) (*flock.Flock, error) {
	lock, err := lab.TakeTurn(ctx, filepath.Join(n.Dir, runDir, name), n.Dir)
	return lock, asRoot(err)
}

// Client reads the host's client file, which has its key and the monitors'
// addresses. If there is none, the error matches conf.ErrNoClient.
func (n *Node) Client() (*conf.Client, error) {
	if !exists(n.Node.Client) {
		return nil, fmt.Errorf(`%w at %s, so this host has not finished joining; repeat "shoal cluster init" or "shoal cluster join"`, conf.ErrNoClient, n.Node.Client)
	}
	return conf.LoadClient(n.Node.Client)
}

// WriteClient stores the host's key, in place of any other.
func (n *Node) WriteClient(keys *auth.Keys, monitors []string) error {
	if err := os.MkdirAll(filepath.Dir(n.Node.Client), 0o755); err != nil {
		return err
	}
	if err := (&conf.Client{Monitors: monitors, Keys: keys}).Write(n.Node.Client); err != nil {
		return err
	}
	return n.Own()
}

func asRoot(err error) error {
	if _, system := errors.AsType[*fs.PathError](err); system && errors.Is(err, fs.ErrPermission) && os.Geteuid() > 0 {
		return fmt.Errorf("%w; run this command with sudo", err)
	}
	return err
}

// exists is true for a path that cannot be examined, which must not be taken for free.
func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

func rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return conf.SyncDir(filepath.Dir(to))
}

func remove(path string) error {
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	return conf.SyncDir(filepath.Dir(path))
}
