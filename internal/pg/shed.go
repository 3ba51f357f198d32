package pg

import (
	"slices"

	"github.com/shoal-storage/shoal/internal/object"
)

// A learner may be full of objects that were removed or have shrunk since, and
// that it would come to only after some that do not fit. So when it runs out of
// space, it walks the source's listing and drops every head that is outdated. That
// changes nothing about what it lacks: such a head was still to be fetched.

// shedEvery is the pause between two such walks, in units of Config.Repeat.
const shedEvery = 5

func (p *PG) startShedding(s *Step) {
	if c := p.catch; c.offer == nil && s.Now >= c.shedAt {
		c.shedFrom, c.retryAt = &object.Key{}, s.Now
	}
}

// shed drops what a page of the source's listing shows to be outdated.
func (p *PG) shed(s *Step, m *Pulled) {
	c := p.catch
	sc := p.compare(*c.shedFrom, m, func(key object.Key, ours, theirs object.Seq) {
		if key.Snap != 0 || ours == 0 || theirs != 0 && (theirs < ours || theirs > p.applied) {
			return
		}
		// A removal may lie ahead, behind entries that have yet to clone the head.
		if theirs == 0 && slices.ContainsFunc(m.Listed, func(o object.Listed) bool { return o.Key.Head() == key }) {
			return
		}
		t, err := p.disk.Copy(&object.Copy{Key: key, Mode: object.CopyAbsent}, true)
		if err != nil {
			return
		}
		p.copied = t
		// If the missed changes end with a removal, an absent head passes for level.
		// So the walk goes on to the entry that made it again, and that was skipped.
		if c.walked < c.missed {
			c.missed = max(c.missed, theirs)
		}
		for i := range c.missing {
			if c.missing[i].Key == key {
				c.missing[i].Page = Page{} // The disk has discarded its pages.
			}
		}
	})
	if c.shedFrom = &sc.through; sc.end {
		c.shedFrom, c.shedAt = nil, s.Now+shedEvery*p.cfg.Repeat
	}
	p.advanceAfter(p.disk.Sync())
}
