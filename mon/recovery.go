package mon

import (
	"math"
	"time"

	"github.com/shoal-storage/shoal/internal/coding"
	"github.com/shoal-storage/shoal/rados"
)

// rateWindow is the time over which speeds are measured.
const rateWindow = 10 * time.Second

type sample struct {
	at    time.Time
	value int64
}

// series is the recent course of a quantity.
type series []sample

// add keeps a few samples a second, and one from before the window.
func (s series) add(now time.Time, value int64) series {
	if n := len(s); n > 0 && now.Sub(s[n-1].at) < choreEvery {
		return s
	}
	s = append(s, sample{now, value})
	for len(s) > 2 && now.Sub(s[1].at) >= rateWindow {
		s = s[1:]
	}
	return s
}

// slope is the change a second, from the last sample before the quantity began
// to move: an idle spell says nothing about the speed of what followed.
func (s series) slope() float64 {
	for len(s) > 1 && s[0].value == s[1].value {
		s = s[1:]
	}
	if len(s) < 2 {
		return 0
	}
	first, last := s[0], s[len(s)-1]
	return float64(last.value-first.value) / last.at.Sub(first.at).Seconds()
}

// episode is what the leader remembers of a recovery that is under way.
type episode struct {
	peak int64  // The most bytes that were left.
	left series // Since that figure last rose.
}

// skimming is how many times faster than the data arrives the bytes that are
// left must fall, to show that objects are being compared or patched, not copied.
const skimming = 4

// recovery measures what is left to copy, and notes it for the next estimate.
// It returns nil if that is nothing.
func (s *survey) recovery() *rados.Recovery {
	var rec rados.Recovery
	var bytesLeft int64
	cramped := map[rados.OSDID]bool{}
	for pg, r := range s.reports.pgs {
		if !s.current(pg, &r) {
			continue
		}
		filling := int64(s.countUp(without(s.m.Placement(pg), s.state.Record(pg).Members)))
		if filling == 0 || !r.Active && len(r.Learners) == 0 {
			continue
		}
		// One that waits for its turn has every object to fetch or compare.
		left := r.Left + max(0, filling-int64(len(r.Learners)))*r.Objects
		rec.PGs, rec.ObjectsLeft = rec.PGs+1, rec.ObjectsLeft+left
		bytesLeft += min(left, filling*r.Objects) * max(1, coding.Share(s.m.Pool(pg.Pool), r.Objects, r.Bytes)/max(r.Objects, 1))
		if len(r.NoRoom) > 0 {
			rec.Stuck++
		}
		for _, id := range r.NoRoom {
			cramped[id] = true
		}
	}
	e := &s.reports.episode
	if rec.PGs == 0 {
		*e = episode{}
		return nil
	}
	if bytesLeft > e.peak {
		*e = episode{peak: bytesLeft}
	}
	e.left = e.left.add(s.now, bytesLeft)
	if e.peak > 0 {
		rec.Fraction = 1 - float64(bytesLeft)/float64(e.peak)
	}
	for id, r := range s.reports.osds {
		if s.reporting[id] && !cramped[id] {
			rec.Rate += int64(r.intake.slope())
		}
	}
	speed := float64(rec.Rate)
	if fall := -e.left.slope(); fall > skimming*speed {
		speed = fall
	}
	if speed > 0 && rec.Stuck == 0 {
		rec.SecondsLeft = int64(math.Ceil(float64(bytesLeft) / speed))
	}
	return &rec
}
