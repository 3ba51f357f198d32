package osd

import (
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/codec"
)

func TestClaimsBindOnlyOthersAndOnlyForAWhile(t *testing.T) {
	const shallow, middling, deep = 1, 2, 3
	var cs claims
	cs.add(0, shallow, time.Second)
	cs.add(3, middling, 2*time.Second)
	for _, c := range []struct {
		client uint64
		at     time.Duration
		want   int64
	}{
		{deep, 0, minWindow}, {middling, 0, minWindow}, {shallow, 0, 8 * minWindow},
		{deep, time.Second, 8 * minWindow}, {middling, time.Second, 0}, {deep, 2 * time.Second, 0},
	} {
		if got, _ := cs.window(c.client, c.at); got != c.want {
			t.Errorf("client %d at %v may be %d deep, want %d", c.client, c.at, got, c.want)
		}
	}
	if cs.receive(codec.Uint(codec.Uint(codec.Uint(nil, depthClasses), 1), 1)) == nil {
		t.Error("a claim of no class was taken")
	}
}

func TestAnAccountKeepsItsRate(t *testing.T) {
	var l ledger
	a := account{id: 1, rate: 100}
	for i, c := range []struct {
		at     time.Duration
		amount float64
		wait   time.Duration
	}{
		{time.Hour, 1000, 0}, // However large, the first passes.
		{time.Hour, 100, 10 * time.Second},
		{time.Hour + time.Second, 100, 10 * time.Second},
		{2 * time.Hour, 100, 0},
		{2 * time.Hour, 1, time.Second - capBurst}, // An idle hour has saved no more than the burst.
	} {
		if wait := l.draw(a, c.amount, c.at); wait != c.wait {
			t.Errorf("draw %d waits %v, want %v", i, wait, c.wait)
		}
	}
	if l.sweep(3 * time.Hour); len(l.spent) != 0 {
		t.Errorf("unused accounts stay: %v", l.spent)
	}
}
