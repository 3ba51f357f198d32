//go:build unix

package conf

import (
	"os"
	"path/filepath"
	"syscall"
)

// keepOwner lets root replace a file in a daemon's folder without locking the
// daemon out. An owner who does not own the folder too may have planted the file.
func keepOwner(f *os.File, path string) error {
	old, noFile := os.Lstat(path)
	dir, noDir := os.Stat(filepath.Dir(path))
	if os.Geteuid() != 0 || noFile != nil || noDir != nil {
		return nil
	}
	owner := old.Sys().(*syscall.Stat_t)
	if owner.Uid == 0 || owner.Uid != dir.Sys().(*syscall.Stat_t).Uid {
		return nil
	}
	return f.Chown(int(owner.Uid), int(owner.Gid))
}
