package osd

import (
	"testing"
	"time"
)

func TestClockCountsSuspendAndIgnoresTheDate(t *testing.T) {
	mono, wall, boot, asked := time.Second, 1000*time.Hour, time.Minute, 0
	pass := func(d time.Duration) { mono, wall, boot = mono+d, wall+d, boot+d }
	var whileAsked func()
	c := newBootClock(func() (time.Duration, time.Duration) { return mono, wall }, func() time.Duration {
		was := boot
		if asked++; whileAsked != nil {
			whileAsked()
			whileAsked = nil
		}
		return was
	})
	suspend := func() { wall, boot = wall+time.Hour, boot+time.Hour }
	for _, step := range []struct {
		what string
		do   func()
		asks int
	}{
		{"time passes", func() { pass(time.Second) }, 0},
		{"a suspend", suspend, 1},
		{"more time passes", func() { pass(time.Second) }, 0},
		{"the date goes back", func() { wall -= time.Hour }, 1},
		{"the date goes ahead", func() { wall += time.Hour }, 1},
		{"a pause while it asks", func() { suspend(); whileAsked = func() { pass(time.Second) } }, 2},
		{"a suspend while it asks", func() { suspend(); whileAsked = suspend }, 2},
	} {
		asked = 0
		step.do()
		if got := c.now(); got != boot || asked != step.asks {
			t.Errorf("%s: %v after %d questions, want %v after %d", step.what, got, asked, boot, step.asks)
		}
	}
}
