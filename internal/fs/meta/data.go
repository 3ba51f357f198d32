package meta

import (
	"context"
	"errors"
	"io"
	"io/fs"

	"github.com/shoal-storage/shoal/librados"
)

// ReadData reads from a file's nth data object. It is short where that ends, or is absent.
func (s *Store) ReadData(ctx context.Context, ino Ino, n int64, b []byte, off int64) (int, error) {
	object := DataObject(ino, n)
	if err := s.opts.Sending(ctx, object, false); err != nil {
		return 0, err
	}
	got, err := s.pool.ReadAt(ctx, object, b, off)
	if errors.Is(err, io.EOF) || errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return got, err
}

// ChangeData changes the file's nth data object, which must be marked if it may come into
// being. Steps that need an object which is absent do nothing. After an error, none of it
// can land later: if that is in doubt, the mount fences itself and joins again.
func (l *Lease) ChangeData(ctx context.Context, n int64, steps ...librados.WriteOption) error {
	err := l.s.change(ctx, l.Holder.pool, DataObject(l.Ino, n), steps...)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case errors.Is(err, librados.ErrFenced), errors.Is(err, librados.ErrOutcomeUnknown):
		_ = l.s.Rejoin(ctx, l.Holder) // It fails only when the mount is at its end.
	}
	return err
}
