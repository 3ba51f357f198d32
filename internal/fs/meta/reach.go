package meta

import (
	"cmp"
	"time"

	"github.com/shoal-storage/shoal/internal/sleep"
)

// cutOff reports whether this mount has tried in vain, for its TTL, to reach the tree. Its
// mailbox may be on another OSD, so a ping that arrives says nothing of that, and a mount
// that cannot reach the tree cannot hand over a lease or give up a lock.
//
// Each call starts a try, unless one is going on. The try is a notice to the tree, which
// unlike a beat waits neither behind data nor for a cap.
func (s *Store) cutOff() bool {
	ms := &s.membership
	if ms.trying.CompareAndSwap(nil, new(time.Now())) {
		ms.workers.Go(func() {
			defer ms.trying.Store(nil)
			for s.touchTree() != nil {
				if sleep.For(ms.life, ms.TTL/beatsPerTTL) != nil {
					return
				}
			}
		})
	}
	since := ms.trying.Load()
	return since != nil && time.Since(*since) > ms.TTL
}

func (s *Store) touchTree() error {
	life := s.membership.life
	if err := s.opts.touching(life, false); err != nil {
		return err
	}
	_, err := cmp.Or(s.talk.Load(), s.pool).Notify(life, treeObject, nil)
	return err
}
