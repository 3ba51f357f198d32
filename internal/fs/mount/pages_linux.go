package mount

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
)

// SaveOpenFiles is for a mount that ends while it is in use. Its error stands for those
// that the programs would have got from close.
func (m *Mount) SaveOpenFiles(ctx context.Context) error {
	if err := m.takePages(ctx); err != nil {
		return err
	}
	m.fs.files.mu.RLock()
	handles := slices.Collect(maps.Values(m.fs.files.items))
	m.fs.files.mu.RUnlock()
	var first error
	for _, h := range handles {
		first = cmp.Or(first, h.Flush(ctx))
	}
	return first
}

// takePages has the kernel hand over what programs have changed through mmap. It does
// that for pages that it is told to drop, and waits, which syncfs does not on FUSE.
func (m *Mount) takePages(ctx context.Context) error {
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
