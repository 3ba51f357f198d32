package backup

import (
	"context"
	"slices"
	"sync/atomic"
	"time"
)

// Nothing locks a store, so removal and backup meet like this. A backup first writes a draft that
// lists every link that it will need, and then checks that its base's manifest is still there. A
// removal first deletes a manifest or a draft, and then spares what the remaining ones list. One of
// the two sees the other. Likewise a backup checks for its draft after it has written its manifest.

// needs says which links must stay.
type needs struct {
	links map[ref]bool
	// unsure has the images with a record that cannot be read, which may need any link.
	unsure map[string]bool
}

func (n needs) has(link ref) bool { return n.links[link] || n.unsure[link.image] }

// needed surveys one image, or with "" all, as if the drafts in gone had been deleted. A listing is no
// snapshot, and a link's claim moves: from a draft to its manifest, and from that to the next draft.
func (s *Store) needed(ctx context.Context, image string, gone ...ref) (needs, error) {
	n := needs{make(map[ref]bool), make(map[string]bool)}
	for _, folder := range []string{drafts, manifests, drafts} {
		all, err := s.records(ctx, folder, image)
		if err != nil {
			return n, err
		}
		for _, r := range all {
			if folder == drafts && slices.Contains(gone, r.ref()) {
				continue
			}
			n.unsure[r.ImageID] = n.unsure[r.ImageID] || r.Manifest == nil
			for _, l := range r.links() {
				n.links[ref{r.ImageID, l.ID}] = true
			}
		}
	}
	return n, nil
}

// release deletes those of an image's links that nothing needs, and reports whether it spared the last.
func (s *Store) release(ctx context.Context, image string, links []string) (freed int64, spared bool, _ error) {
	n, err := s.needed(ctx, image)
	for _, id := range links {
		if spared = n.has(ref{image, id}); err == nil && !spared {
			var bytes int64
			bytes, err = s.deleteLink(ctx, ref{image, id})
			freed += bytes
		}
	}
	return freed, spared, err
}

func (s *Store) deleteLink(ctx context.Context, link ref) (int64, error) {
	var freed atomic.Int64
	err := each(ctx, s.pieces(ctx, link.folder()), func(ctx context.Context, p piece) error {
		freed.Add(p.size)
		return s.remove(ctx, p.key)
	})
	return freed.Load(), err
}

// linkIDs ends with the record's own link, which is known even if the record cannot be read.
func (r Record) linkIDs() (ids []string) {
	if r.Manifest == nil {
		return []string{r.ID}
	}
	for _, l := range r.Manifest.Chain {
		ids = append(ids, l.ID)
	}
	return ids
}

// Remove removes a backup, and the data that no other needs. kept says that its own is needed still.
func (s *Store) Remove(ctx context.Context, r Record) (freed int64, kept bool, _ error) {
	// A backup that was killed at the very end has both.
	for _, folder := range []string{drafts, manifests} {
		if err := s.remove(ctx, r.ref().key(folder)); err != nil {
			return 0, false, err
		}
	}
	return s.release(ctx, r.ImageID, r.linkIDs())
}

// abandon ends a backup that has a draft. If it is running after all, it fails or has just succeeded.
func (s *Store) abandon(ctx context.Context, draft Record) (freed int64, _ error) {
	if err := s.remove(ctx, draft.ref().key(drafts)); err != nil {
		return 0, err
	}
	freed, _, err := s.release(ctx, draft.ImageID, draft.linkIDs())
	return freed, err
}

// Leftovers is what backups and removals that were killed have left.
type Leftovers struct {
	Bytes  int64
	drafts []ref
	links  []ref
}

// Empty reports whether there are none.
func (l Leftovers) Empty() bool { return len(l.drafts)+len(l.links) == 0 }

// FindLeftovers finds the drafts, and the links of no manifest, that have not been written to since a time.
func (s *Store) FindLeftovers(ctx context.Context, since time.Time) (found Leftovers, _ error) {
	size, active := make(map[ref]int64), make(map[ref]bool)
	for p, err := range s.pieces(ctx, pieces) {
		if err != nil {
			return found, err
		}
		size[p.ref] += p.size
		active[p.ref] = active[p.ref] || p.modified.After(since)
	}
	unfinished, err := s.Unfinished(ctx)
	if err != nil {
		return found, err
	}
	for _, r := range unfinished {
		if !active[r.ref()] && !r.modified.After(since) {
			found.drafts = append(found.drafts, r.ref())
		}
	}
	n, err := s.needed(ctx, "", found.drafts...)
	for link, bytes := range size {
		if !active[link] && !n.has(link) {
			found.links, found.Bytes = append(found.links, link), found.Bytes+bytes
		}
	}
	return found, err
}

// Prune deletes leftovers, but for those that have become part of a backup since they were found.
func (s *Store) Prune(ctx context.Context, l Leftovers) (freed int64, _ error) {
	for _, draft := range l.drafts {
		if err := s.remove(ctx, draft.key(drafts)); err != nil {
			return 0, err
		}
	}
	n, err := s.needed(ctx, "")
	for _, link := range l.links {
		if err == nil && !n.has(link) {
			var bytes int64
			bytes, err = s.deleteLink(ctx, link)
			freed += bytes
		}
	}
	return freed, err
}
