package rbd

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/shoal-storage/shoal/librados"
)

// Remove drops an image with all its snapshots, for good. It is refused while the
// image has a live owner or clones. It works on a full cluster, and also clears what
// an interrupted creation or removal left. It heeds OnProgress.
func Remove(ctx context.Context, p *librados.Pool, name string, opts ...Option) error {
	o := gather(opts)
	s, err := o.store(p)
	if err != nil {
		return fail("remove", p, name, err)
	}
	return fail("remove", p, name, untilSettled(func() error {
		e, err := s.named(ctx, name)
		if err != nil {
			return err
		}
		return s.erase(ctx, e, o)
	}))
}

// erase removes an image in any phase.
func (s store) erase(ctx context.Context, e entry, o options) error {
	img, err := own(ctx, s, e, o.doing("remove"), brief)
	if err == ErrNoImage {
		// The header is the first thing made and the last removed.
		return s.swap(ctx, e, entry{})
	} else if err != nil {
		return err
	}
	return img.leave(img.destroy(ctx, o))
}

func (img *Image) destroy(ctx context.Context, o options) error {
	return img.inTurn(ctx, func(ctx context.Context) error {
		h := img.view.Load().header
		// Without their records, the snapshots can get no new clones.
		err := img.commitChildless(ctx, childKeys, func(next *header) {
			next.Removing, next.Stray, next.snapshots, next.Revert, next.Tentative = true, h.hasPast(), nil, nil, false
		}, librados.RemoveOmapRange(snapshotKeys, past(snapshotKeys)))
		if err != nil {
			return err
		}
		err = img.meta.amend(ctx, img.id, func(e entry) entry {
			if e.Phase != trashed {
				e.Phase = removing
			}
			return e
		})
		if orAbsent(err) != nil {
			return err
		}
		img.announce(ctx)
		if err := img.dropContents(ctx, o); err != nil {
			return err
		}
		if err := img.meta.remove(ctx, headerName(img.id)); err != nil {
			return err
		}
		return orAbsent(img.meta.amend(ctx, img.id, func(entry) entry { return entry{} }))
	})
}

func (img *Image) dropContents(ctx context.Context, o options) error {
	v := img.view.Load()
	// Snapshots go first, so that removing an object preserves nothing.
	if v.header.Stray {
		img.meta.trace.step(true)
		if err := v.top.data.pool.RemoveSnapshots(ctx); err != nil {
			return err
		}
	}
	// There is no map before the first write, or after the last removal.
	if err := v.top.dropFrom(ctx, 0, newProgress(o, v.top.size)); orAbsent(err) != nil {
		return err
	}
	if up := v.header.Parent; up != nil {
		if err := img.unregister(ctx, *up); err != nil {
			return err
		}
	}
	return img.meta.remove(ctx, mapName(img.id))
}

// Trash hides an image and frees its name, until Restore or Purge. It returns the
// image's id. It is refused while the image has a live owner. Clones go on working.
func Trash(ctx context.Context, p *librados.Pool, name string, opts ...Option) (id string, err error) {
	o := gather(opts)
	err = untilSettled(func() error {
		s, e, err := lookUp(ctx, p, name, o)
		if err != nil {
			return err
		}
		id = e.ID
		return briefly(ctx, s, e, o.doing("trash"), func(img *Image) error {
			return img.move(ctx, func(e entry) entry {
				e.Phase, e.Size, e.When = trashed, img.Size(), time.Now().UnixNano()
				return e
			})
		})
	})
	if err != nil {
		return "", fail("trash", p, name, err)
	}
	return id, nil
}

// move changes the entry of an image that is intact.
func (img *Image) move(ctx context.Context, change func(entry) entry) error {
	if img.view.Load().header.Removing {
		return errRemoving
	}
	return img.meta.amend(ctx, img.id, change)
}

// ListTrash returns the images in the trash, oldest first.
func ListTrash(ctx context.Context, p *librados.Pool, opts ...Option) ([]Trashed, error) {
	s, err := gather(opts).store(p)
	if err != nil {
		return nil, err
	}
	entries, err := s.inPhase(ctx, trashed)
	if err != nil {
		return nil, failIn("list the trash of", p, err)
	}
	list := make([]Trashed, len(entries))
	for i, e := range entries {
		list[i] = Trashed{ID: e.ID, Name: e.Name, Size: e.Size, When: time.Unix(0, e.When)}
	}
	slices.SortFunc(list, func(a, b Trashed) int { return a.When.Compare(b.When) })
	return list, nil
}

// inTrash runs f on the trashed image that has an id, or alone has a name.
func inTrash(ctx context.Context, p *librados.Pool, id string, o options, f func(store, entry) error) error {
	s, err := o.store(p)
	if err != nil {
		return err
	}
	return untilSettled(func() error {
		e, err := s.entry(ctx, byID+clip(id))
		if err == nil && e.Phase == trashed {
			return f(s, e)
		} else if orAbsent(err) != nil {
			return err
		}
		all, err := s.inPhase(ctx, trashed)
		all = slices.DeleteFunc(all, func(e entry) bool { return e.Name != id })
		switch {
		case err != nil:
			return err
		case len(all) == 0:
			return errorf(ErrNoImage, "no such image in the trash")
		case len(all) > 1:
			return errorf(fs.ErrInvalid, "%d images in the trash have that name; give the id of one, such as %s", len(all), all[0].ID)
		}
		return f(s, all[0])
	})
}

// Restore takes an image out of the trash, under its old name if name is empty. id
// may also be a name that only one image in the trash has.
func Restore(ctx context.Context, p *librados.Pool, id, name string, opts ...Option) error {
	o := gather(opts)
	return fail("restore", p, id, inTrash(ctx, p, id, o, func(s store, e entry) error {
		name := cmp.Or(name, e.Name)
		if err := checkName("image", name); err != nil {
			return err
		}
		err := briefly(ctx, s, e, o.doing("restore"), func(img *Image) error {
			return img.move(ctx, func(e entry) entry { return entry{ID: e.ID, Name: name, Phase: ready} })
		})
		if errors.Is(err, errTaken) {
			return errorf(fs.ErrExist, "the name %s is taken; restore it under another", printable(name))
		}
		return err
	}))
}

// Purge is Remove for an image in the trash, which it finds as Restore does.
func Purge(ctx context.Context, p *librados.Pool, id string, opts ...Option) error {
	o := gather(opts)
	return fail("purge", p, id, inTrash(ctx, p, id, o, func(s store, e entry) error { return s.erase(ctx, e, o) }))
}
