package rbd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-storage/shoal/librados"
)

// Clone makes an image, in any pool of the cluster, that starts as a snapshot of
// another and shares its data. It takes the parent's metadata. The snapshot cannot be
// removed until the clone is, or is flattened. A clone has at most 16 ancestors.
func Clone(ctx context.Context, p *librados.Pool, parent, snap string, dst *librados.Pool, child string, opts ...Option) error {
	err := clone(ctx, p, parent, snap, dst, child, gather(opts))
	return fail("clone "+printable(p.Name()+"/"+parent+"@"+snap)+" to", dst, child, err)
}

func clone(ctx context.Context, p *librados.Pool, parent, snap string, dst *librados.Pool, child string, o options) error {
	if p.Client().ClusterID() != dst.Client().ClusterID() {
		return errorf(errors.ErrUnsupported, "the pools are in different clusters; copy the image instead")
	}
	s, e, h, err := inspect(ctx, p, parent, o)
	if err != nil {
		return err
	}
	origin, err := h.named(snap)
	if err != nil {
		return err
	}
	l, err := s.layer(e.ID, h, origin, 0)
	if err != nil {
		return err
	}
	if n, err := l.ancestors(ctx); err != nil {
		return err
	} else if n >= maxDepth {
		return errorf(librados.ErrTooLarge, "a clone can have at most %d ancestors; flatten the parent first", maxDepth)
	}
	first := state{Size: origin.Size, Overlap: origin.Size}
	if origin.Size > 0 {
		up, err := s.linkTo(e.ID, origin.ID)
		if err != nil {
			return err
		}
		first.Parent = &up
	}
	return build(ctx, dst, child, first, o, func(img *Image) error {
		if first.Parent != nil {
			if err := img.join(ctx, s, *first.Parent); err != nil {
				return err
			}
		}
		return img.copyMetadata(ctx, s, e.ID)
	})
}

// join registers a clone with its parent, unless the snapshot has gone.
func (img *Image) join(ctx context.Context, parent store, up link) error {
	down, err := img.plain.linkTo(img.id, up.Snap)
	if err != nil {
		return err
	}
	key, header := snapshotKey(up.Snap), headerName(up.Image)
	var stored map[string][]byte
	if _, err = parent.read(ctx, header, librados.ReadOmapKeys(&stored, key)); err != nil {
		return asNoImage(err)
	}
	err = parent.do(ctx, header, librados.IfOmap(key, stored[key]), librados.SetOmap(childrenOf(up.Snap)+img.id, encode(down)))
	if errors.Is(err, librados.ErrGuard) {
		return errorf(ErrNoSnapshot, "the snapshot was removed meanwhile")
	}
	return err
}

// Flatten copies into a clone, and its snapshots, all that they read from the parent,
// and ends the tie. The image can be used meanwhile. For an image that has no parent
// it does nothing. It heeds OnProgress.
func Flatten(ctx context.Context, p *librados.Pool, name string, opts ...Option) error {
	return fail("flatten", p, name, submit(ctx, p, name, request{Op: opFlatten}, gather(opts)))
}

// Flatten is the function of that name, for the owner.
func (img *Image) Flatten(ctx context.Context, opts ...Option) error {
	return img.fail("flatten", img.perform(ctx, request{Op: opFlatten}, gather(opts)))
}

// detach ends the overlap of a clone that has copied up everything.
func (img *Image) detach(ctx context.Context) error {
	if img.view.Load().header.Overlap > 0 {
		if err := img.drained(ctx, func() error { return img.commit(func(h *header) { h.Overlap = 0 }) }); err != nil {
			return err
		}
		img.announce(ctx)
	}
	return img.leaveParent(ctx)
}

// leaveParent has a parent that is no longer needed forget this child.
func (img *Image) leaveParent(ctx context.Context) error {
	h := img.view.Load().header
	if h.Parent == nil || h.Overlap > 0 {
		return nil
	}
	if err := img.unregister(ctx, *h.Parent); err != nil {
		return err
	}
	return img.commit(func(h *header) { h.Parent = nil })
}

func (img *Image) unregister(ctx context.Context, up link) error {
	parent, err := img.plain.follow(ctx, up)
	if err == nil {
		err = parent.forget(ctx, up.Image, childrenOf(up.Snap)+img.id)
	}
	if errors.Is(err, librados.ErrNoPool) {
		return nil
	}
	return err
}

func (s store) forget(ctx context.Context, id, childKey string) error {
	return orAbsent(s.insist(ctx, headerName(id), librados.IfExists(), librados.RemoveOmap(childKey), librados.UseReserve()))
}

// Children lists the clones of an image's snapshots.
func Children(ctx context.Context, p *librados.Pool, name string, opts ...Option) (list []Child, err error) {
	s, e, h, err := inspect(ctx, p, name, gather(opts))
	if err == nil {
		list, _, err = s.children(ctx, e.ID, h, childKeys)
	}
	return list, fail("list the clones of", p, name, err)
}

// CheckPoolRemoval fails with ErrHasChildren if images in p's namespace, those in the
// trash included, have clones in other pools: removing the pool would ruin them.
// Any other error means that it could not tell. It heeds OnProgress.
func CheckPoolRemoval(ctx context.Context, p *librados.Pool, opts ...Option) error {
	o := gather(opts)
	s, err := o.store(p)
	if err != nil {
		return err
	}
	images, err := s.inPhase(ctx, ready, trashed)
	if err != nil {
		return failIn("list images in", p, err)
	}
	var group errgroup.Group
	group.SetLimit(fanOut)
	progress, found := newProgress(o, 0), make([][]Child, len(images))
	for i, e := range images {
		group.Go(func() (err error) {
			defer progress.alive()
			found[i], _, err = s.children(ctx, e.ID, &header{}, childKeys)
			return orAbsent(err)
		})
	}
	err = group.Wait()
	if far := slices.DeleteFunc(slices.Concat(found...), func(c Child) bool { return c.Pool == p.Name() }); len(far) > 0 {
		return failIn("remove", p, hasChildren(far))
	} else if err != nil {
		return failIn("list the clones of", p, err)
	}
	return nil
}

// children returns the clones registered under a prefix, and the keys of those that
// have gone without saying so, as with their pool.
func (s store) children(ctx context.Context, id string, h *header, prefix string) (list []Child, stale []string, err error) {
	for stored, err := range s.entries(ctx, headerName(id), prefix, past(prefix)) {
		if err != nil {
			return nil, nil, asNoImage(err)
		}
		down, err := decode[link](stored.Value)
		if err != nil {
			return nil, nil, err
		}
		e, err := s.dependent(ctx, down)
		if errors.Is(err, ErrNoImage) || errors.Is(err, librados.ErrNoPool) {
			stale = append(stale, stored.Key)
			continue
		} else if err != nil {
			return list, nil, err
		}
		snap, _ := h.numbered(down.Snap)
		list = append(list, Child{Pool: s.poolOf(down), Namespace: down.Namespace, Image: e.Name, Snapshot: snap.Name, Trashed: e.Phase == trashed})
	}
	slices.SortFunc(list, func(a, b Child) int { return cmp.Or(cmp.Compare(a.Pool, b.Pool), cmp.Compare(a.Image, b.Image)) })
	return list, stale, nil
}

// dependent returns the entry of a child, or ErrNoImage if it needs its parent no more.
// A child has its header and entry before it registers.
func (s store) dependent(ctx context.Context, down link) (entry, error) {
	far, err := s.follow(ctx, down)
	if err != nil {
		return entry{}, err
	}
	h, err := far.liveHeader(ctx, down.Image)
	if err != nil {
		return entry{}, err
	}
	if h.Overlap == 0 {
		return entry{}, ErrNoImage
	}
	return far.entry(ctx, byID+down.Image)
}

// commitChildless is commit, on condition that no clone is registered under a prefix.
func (img *Image) commitChildless(ctx context.Context, prefix string, change func(*header), step librados.WriteOption) error {
	for {
		err := img.commit(change, librados.IfOmapEmpty(prefix, past(prefix)), step)
		if !errors.Is(err, librados.ErrGuard) {
			return err
		}
		list, stale, err := img.meta.children(ctx, img.id, img.view.Load().header, prefix)
		if err != nil {
			return err
		}
		if len(list) > 0 {
			return hasChildren(list)
		}
		for _, key := range stale {
			if err := img.meta.forget(ctx, img.id, key); err != nil {
				return err
			}
		}
	}
}

func hasChildren(list []Child) error {
	const shown = 5
	var names []string
	for _, c := range list[:min(len(list), shown)] {
		name := printable(c.Pool + "/" + c.Image)
		if c.Namespace != "" {
			name += " in namespace " + printable(c.Namespace)
		}
		if c.Trashed {
			name += " (in the trash)"
		}
		names = append(names, name)
	}
	if len(list) > shown {
		names = append(names, fmt.Sprintf("%d more", len(list)-shown))
	}
	return fmt.Errorf("%w: %s; flatten or remove them first", ErrHasChildren, strings.Join(names, ", "))
}
