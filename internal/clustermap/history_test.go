package clustermap

import "testing"

func TestPredatesSeesThroughEpochsThatWereGivenOutTwice(t *testing.T) {
	for name, change := range map[string]func(*Map){
		"a later epoch":                   func(m *Map) { m.Epoch = 11 },
		"a pool, at an earlier epoch":     func(m *Map) { m.Epoch, m.LastPool = 9, 3 },
		"a key, at an earlier epoch":      func(m *Map) { m.Epoch, m.LastKey = 9, 1 },
		"a snapshot, at an earlier epoch": func(m *Map) { m.Epoch, m.Pools[0].LastSnap = 9, 1 },
		"other monitors, and fewer pools": func(m *Map) { m.Epoch, m.LastPool, m.Mons[0].ID = 11, 1, 100 },
	} {
		sample := func() *Map { return &Map{Epoch: 10, Mons: []Mon{{}}, LastPool: 2, Pools: []Pool{{ID: 1}}} }
		old, newer := sample(), sample()
		change(newer)
		if !old.Predates(newer) || newer.Predates(old) || newer.Predates(newer) {
			t.Errorf("the order is wrong with %s", name)
		}
	}
}
