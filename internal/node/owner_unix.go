//go:build unix

package node

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/shoal-storage/shoal/internal/conf"
	"github.com/shoal-storage/shoal/internal/store"
)

// serviceUser is whom the units run the daemons as.
const serviceUser = "shoal"

// giveToServiceUser does nothing unless root runs it on a system with that user.
func giveToServiceUser(dir string) error {
	u, err := user.Lookup(serviceUser)
	if err != nil || os.Geteuid() != 0 {
		return nil //nolint:nilerr // Without that user, the daemons run as the caller.
	}
	uid, badUID := strconv.Atoi(u.Uid)
	gid, badGID := strconv.Atoi(u.Gid)
	if err := errors.Join(badUID, badGID); err != nil {
		return err
	}
	return os.Chown(dir, uid, gid)
}

// owner returns whose the folder is, if root is working there on another's behalf.
func (n *Node) owner() (uid, gid int, other bool) {
	info, err := os.Stat(n.Dir)
	if err != nil || os.Geteuid() != 0 {
		return 0, 0, false
	}
	stat := info.Sys().(*syscall.Stat_t)
	return int(stat.Uid), int(stat.Gid), stat.Uid != 0
}

// Own gives what root has made in the folder, and the client file, to the
// folder's owner, as whom the daemons run. Start and Close call it.
func (n *Node) Own() error {
	uid, gid, other := n.owner()
	if !other {
		return nil
	}
	// That user can plant links, which must lead root nowhere else.
	root, err := os.OpenRoot(n.Dir)
	if err != nil {
		return err
	}
	defer root.Close()
	err = fs.WalkDir(root.FS(), ".", func(path string, _ fs.DirEntry, err error) error {
		if err == nil {
			err = root.Lchown(path, uid, gid)
		}
		if errors.Is(err, fs.ErrNotExist) { // A running daemon has removed it.
			return nil
		}
		return err
	})
	if err != nil || n.Node.Client != conf.SystemClientFile || !exists(n.Node.Client) {
		return err
	}
	// The daemons keep the monitors' addresses in it current.
	return errors.Join(os.Lchown(filepath.Dir(n.Node.Client), uid, gid), os.Lchown(n.Node.Client, uid, gid))
}

// ownDisk lets the daemons open a disk that bears an OSD's label.
func (n *Node) ownDisk(path string) error {
	uid, _, other := n.owner()
	if !other {
		return nil
	}
	// That user can change the path and what it leads to, so the label is read through the handle.
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	if c, err := store.InspectFile(f); err != nil || c.Label == nil {
		return err
	}
	return f.Chown(uid, -1)
}

func (n *Node) runAsOwner(cmd *exec.Cmd) {
	if uid, gid, other := n.owner(); other {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	}
}
