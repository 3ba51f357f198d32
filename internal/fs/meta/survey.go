package meta

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-storage/shoal/internal/sleep"
)

// MaxTTL bounds how long a mount may ask to be waited for.
const MaxTTL = time.Hour

const surveyInterval = 200 * time.Millisecond

// Sighting is a member, and whether it has given a sign of life.
type Sighting struct {
	Mount
	Alive bool
}

// Survey lists the members, and takes up to a second to ask each whether it is there.
// With a key that may not ask, it watches their beats.
func (s *Store) Survey(ctx context.Context) ([]Sighting, error) {
	mounts, err := s.Mounts(ctx)
	if err != nil {
		return nil, err
	}
	seen := make([]Sighting, len(mounts))
	var g errgroup.Group
	g.SetLimit(64)
	for i, m := range mounts {
		g.Go(func() error {
			alive, err := s.ping(ctx, m.ID)
			seen[i] = Sighting{m, alive}
			return err
		})
	}
	if err = g.Wait(); errors.Is(err, fs.ErrPermission) {
		return s.awaitBeats(ctx, seen, func(m Mount) time.Duration { return min(2*m.TTL/beatsPerTTL, DefaultTTL) }, func() {})
	}
	return seen, err
}

// awaitBeats gives each silent member some time to beat, and drops those that leave.
// As among mounts, only time in which the tree answers counts.
func (s *Store) awaitBeats(ctx context.Context, seen []Sighting, patience func(Mount) time.Duration, progress func()) ([]Sighting, error) {
	for silent := time.Duration(0); ; silent += surveyInterval {
		mounts, err := s.Mounts(ctx)
		if err != nil {
			return nil, err
		}
		progress()
		beats := map[MountID]uint64{}
		for _, m := range mounts {
			beats[m.ID] = m.Beat
		}
		var rest []Sighting
		waiting := false
		for _, m := range seen {
			if beat, stays := beats[m.ID]; stays {
				m.Alive = m.Alive || beat != m.Beat
				waiting = waiting || !m.Alive && silent < patience(m.Mount)
				rest = append(rest, m)
			}
		}
		if seen = rest; !waiting {
			return seen, nil
		}
		if err := sleep.For(ctx, surveyInterval); err != nil {
			return nil, err
		}
	}
}

// EvictDead does for a survey what a mount would: it evicts the members that stay silent
// for their TTL. It returns those that were left, dead or alive.
func (s *Store) EvictDead(ctx context.Context, seen []Sighting, progress func()) (_ []Sighting, err error) {
	if len(seen) == 0 {
		return nil, nil
	}
	seen, err = s.awaitBeats(ctx, seen, func(m Mount) time.Duration { return m.TTL }, progress)
	for _, m := range seen {
		if !m.Alive && err == nil {
			err = s.Evict(ctx, m.ID)
		}
	}
	return seen, err
}

// Removed counts the files that have no name, and still take space.
func (s *Store) Removed(ctx context.Context) (files int, err error) {
	for _, keys := range []string{orphanKeys, garbageKeys} {
		from, to := all(keys)
		for _, err := range s.scan(ctx, from, to) {
			if err != nil {
				return 0, err
			}
			files++
		}
	}
	return files, nil
}
