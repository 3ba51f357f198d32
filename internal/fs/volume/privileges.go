package volume

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/shoal-storage/shoal/internal/fs/meta"
)

const capabilityXattr = "security.capability"

// DropPrivileges takes from a file what a write must: its capabilities, and with setID its
// setuid and setgid bits. As a rule it asks nobody.
func (h *Handle) DropPrivileges(ctx context.Context, setID bool) error {
	v, ino := h.v, h.node.ino
	_, err := v.Xattr(ctx, ino, capabilityXattr)
	if err == nil {
		err = v.RemoveXattr(ctx, ino, capabilityXattr)
	}
	if err != nil && !errors.Is(err, syscall.ENODATA) {
		return err
	}
	if a, err := v.describe(h.node); err != nil || !setID || withoutSetID(a.Mode) == a.Mode {
		return err
	}
	return v.store.Edit(ctx, ino, func(n *meta.Inode, now time.Time) { n.Mode, n.Ctime = withoutSetID(n.Mode), now })
}

// withoutSetID leaves a setgid bit that gives nothing, since the group may not execute.
func withoutSetID(mode uint32) uint32 {
	const setUID, setGID, groupRuns = 0o4000, 0o2000, 0o010
	if mode&groupRuns != 0 {
		mode &^= setGID
	}
	return mode &^ setUID
}
