package control

import (
	"errors"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/rados"
)

func TestAnOSDIsPledgedToOneRecoveryAtATime(t *testing.T) {
	var p Pledges
	now := time.Now()
	for _, step := range []struct {
		what  string
		after time.Duration
		to    Pledge
		given bool
	}{
		{"the first", 0, Pledge{100, "a:1"}, true},
		{"one that surveyed at the same time", 0, Pledge{100, "b:1"}, false},
		{"one that surveyed later", pledgeLife - 1, Pledge{200, "b:1"}, false},
		{"a repeat on the first host", 0, Pledge{200, "a:1"}, true},
		{"a late one with a used id", pledgeLife, Pledge{200, "b:1"}, false},
		{"one that takes over", 0, Pledge{300, "b:1"}, true},
	} {
		now = now.Add(step.after)
		err := p.Give(step.to, now)
		if errors.Is(err, rados.Guard) == step.given || (p.Last() == step.to) != step.given {
			t.Fatalf("%s: got %v, and the pledge is %v", step.what, err, p.Last())
		}
	}
}
