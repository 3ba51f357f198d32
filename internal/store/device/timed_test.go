package device

import (
	"testing"
	"testing/synctest"
	"time"
)

type heldReads struct {
	Device
	reads []Read
}

func (h *heldReads) StartRead(r Read) { h.reads = append(h.reads, r) }

func TestStalledIsTheAgeOfTheOldestRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		held, finished := &heldReads{}, 0
		d := NewTimed(held)
		for range 3 {
			time.Sleep(time.Second)
			d.StartRead(Read{Done: func(error) { finished++ }})
		}
		time.Sleep(time.Second)
		for i, step := range []struct {
			read int
			want time.Duration
		}{{1, 3 * time.Second}, {0, time.Second}, {2, 0}} {
			if held.reads[step.read].Done(nil); d.Stalled() != step.want || finished != i+1 {
				t.Fatalf("after read %d: stalled for %v, and %d finished", step.read, d.Stalled(), finished)
			}
		}
	})
}
