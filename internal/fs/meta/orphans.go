package meta

import (
	"bytes"
	"context"
	"errors"
	"io/fs"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-storage/shoal/librados"
)

// A file that has lost its last name is an orphan. When no mount has it open it becomes
// garbage: its inode goes, then its data, then the last record. So a reader that misses
// a data object, and still finds the inode, has met a hole.

// OrphanBatch is as many as one op can handle within a full disk's reserve.
const OrphanBatch = 48

// Orphan is a file without a name, at one time that it had none.
type Orphan struct {
	Ino    Ino
	record []byte
}

// Orphans returns up to OrphanBatch orphans whose numbers are above one.
func (s *Store) Orphans(ctx context.Context, after Ino) ([]Orphan, error) {
	_, to := all(orphanKeys)
	page, err := s.page(ctx, (after + 1).in(orphanKeys), to, OrphanBatch)
	orphans := make([]Orphan, len(page.Entries))
	for i, e := range page.Entries {
		orphans[i] = Orphan{Ino(numberIn(e.Key)), e.Value}
	}
	return orphans, err
}

// Discard makes garbage of orphans that every mount has let go.
func (s *Store) Discard(ctx context.Context, orphans []Orphan) error {
	var keys []string
	for _, o := range orphans {
		keys = append(keys, o.Ino.in(orphanKeys), o.Ino.in(inodeKeys), o.Ino.in(untrimmedKeys))
	}
	return s.run(ctx, func(t *txn) error {
		t.want(keys...)
		t.reserve = true
		for _, o := range orphans {
			n, err := t.inode(o.Ino)
			if err != nil || n.Nlink > 0 || !bytes.Equal(t.get(o.Ino.in(orphanKeys)), o.record) {
				continue
			}
			t.dropInode(o.Ino, n)
			t.set(o.Ino.in(orphanKeys), nil)
			if t.get(o.Ino.in(untrimmedKeys)) != nil {
				t.set(o.Ino.in(untrimmedKeys), nil)
			} else if n.Size <= ObjectSize {
				t.set(o.Ino.in(garbageKeys), []byte{onlyFirst})
				continue
			}
			t.set(o.Ino.in(garbageKeys), []byte{anyMarked})
		}
		return nil
	})
}

// Which objects a piece of garbage may have.
const (
	anyMarked = 0
	onlyFirst = 1
)

// FreeGarbage removes the data of all garbage, and returns how many files that was.
func (s *Store) FreeGarbage(ctx context.Context) (files int, err error) {
	for {
		from, to := all(garbageKeys)
		page, err := s.page(ctx, from, to, OrphanBatch)
		if err != nil || len(page.Entries) == 0 {
			return files, err
		}
		if err := s.free(ctx, page.Entries); err != nil {
			return files, err
		}
		files += len(page.Entries)
	}
}

func (s *Store) free(ctx context.Context, garbage []librados.Entry) error {
	steps := []librados.WriteOption{librados.IfExists(), librados.UseReserve()}
	var g errgroup.Group
	g.SetLimit(32)
	for _, e := range garbage {
		ino, end := Ino(numberIn(e.Key)), int64(1)
		steps = append(steps, librados.RemoveOmap(e.Key), librados.RemoveOmap(ino.in(lockKeys)))
		if !bytes.Equal(e.Value, []byte{onlyFirst}) {
			end = MaxObjects
			steps = append(steps, librados.RemoveOmapRange(ino.within(markKeys)))
		}
		for n, err := range s.Marked(ctx, ino, 0, end) {
			if err != nil {
				return errors.Join(err, g.Wait())
			}
			g.Go(func() error {
				if err := s.change(ctx, s.pool, DataObject(ino, n), librados.Remove()); !errors.Is(err, fs.ErrNotExist) {
					return err
				}
				return nil
			})
		}
	}
	if err := g.Wait(); err != nil {
		return err
	}
	return s.change(ctx, s.pool, treeObject, steps...)
}
