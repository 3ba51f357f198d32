package backup

import (
	"context"
	"errors"
	"io"

	"github.com/shoal-storage/shoal/internal/diffstream"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rbd"
)

// meter adds up the bytes of several links.
func meter(total int64, report func(done, total int64)) func(n int64) {
	var done int64
	return func(n int64) {
		done += n
		report(done, total)
	}
}

// Restore makes a new image of a backup. It appears only once every byte has been verified and written.
func (s *Store) Restore(ctx context.Context, m *Manifest, p *librados.Pool, name string, report func(done, total int64)) error {
	// Hours of copying should not end at a piece that was never there.
	if err := s.checkPresent(ctx, m); err != nil {
		return err
	}
	moved := meter(m.Bytes(), report)
	var diffs []io.Reader
	for _, l := range m.Chain {
		r := s.openLink(ctx, m.Image.ID, l, moved)
		defer r.close()
		diffs = append(diffs, r)
	}
	return rbd.CreateFromDiffs(ctx, p, name, diffs, rbd.OwnerLabel("shoal rbd restore"), rbd.OnProgress(func(_, _ int64) { s.alive() }))
}

// Verify reads all that a restore of each backup would, and sets Damage in those where that would
// fail. A link that several share is read once. The error is for what kept it from finding out.
func (s *Store) Verify(ctx context.Context, backups []Record, report func(done, total int64)) error {
	type stored struct {
		image string
		Link
	}
	type verdict struct {
		header diffstream.Header
		damage error
	}
	verdicts := make(map[stored]*verdict)
	var total int64
	for _, r := range backups {
		for _, l := range r.links() {
			if _, ok := verdicts[stored{r.ImageID, l}]; !ok {
				verdicts[stored{r.ImageID, l}], total = nil, total+l.Bytes
			}
		}
	}
	moved := meter(total, report)
	for i := range backups {
		r := &backups[i]
		var at diffstream.Header
		for _, l := range r.links() {
			v := verdicts[stored{r.ImageID, l}]
			if v == nil {
				v = new(verdict)
				if v.header, v.damage = s.readLink(ctx, r.ImageID, l, moved); v.damage != nil && !isDamage(v.damage) {
					return v.damage
				}
				verdicts[stored{r.ImageID, l}] = v
			}
			if r.Damage = v.damage; r.Damage == nil && v.header.From != at.To {
				r.Damage = s.damage(ref{r.ImageID, l.ID}.folder(), "does not start where the link before it ends")
			}
			if at = v.header; r.Damage != nil {
				break
			}
		}
		if r.Damage == nil && (at.To != r.Manifest.Snapshot.Name || at.Size != r.Manifest.Snapshot.Size) {
			r.Damage = s.damage(r.ref().folder(), "is not of the snapshot in the manifest")
		}
	}
	return nil
}

func (r Record) links() []Link {
	if r.Manifest == nil {
		return nil
	}
	return r.Manifest.Chain
}

func (s *Store) readLink(ctx context.Context, image string, l Link, moved func(int64)) (diffstream.Header, error) {
	r := s.openLink(ctx, image, l, moved)
	defer r.close()
	var header diffstream.Header
	diff, err := diffstream.NewReader(r)
	for err == nil {
		header = diff.Header
		_, err = diff.Next()
	}
	switch {
	case err == io.EOF:
		err = nil
	case errors.Is(err, diffstream.ErrInvalid):
		err = s.damage(ref{image, l.ID}.folder(), "is not a whole diff: %v", err)
	}
	return header, err
}
