package mount

import (
	"context"
	"fmt"
)

// TakePages has the kernel hand over what programs have changed through mmap. It does
// that for pages that it is told to drop, and waits, which syncfs does not on FUSE.
func (m *Mount) TakePages(ctx context.Context) error {
	inos := m.fs.v.OpenForWriting()
	if len(inos) == 0 {
		return nil
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		for _, ino := range inos {
			m.server.InodeNotify(uint64(ino), 0, 0) // It fails only for an inode that the kernel has dropped.
		}
	}()
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("write the pages of mapped files: %w", context.Cause(ctx))
	}
}
