//go:build linux && (system || soak)

package chaos

import "time"

// reshapingDuring has each episode of a deck strike while the pool's PGs split or
// merge. The last change need not be over when the next is asked for.
func reshapingDuring(deck []episode) (mixed []episode) {
	for _, e := range deck {
		mixed = append(mixed, episode{"reshape, and " + e.name, func(tr *trial) {
			pgs := 2 << tr.rng.IntN(7)
			tr.events.Printf("to %d PGs", pgs)
			must(tr.t, tr.clients[0].rpc.Call("Client.SetPGs", pgs, nil))
			time.Sleep(tr.upTo(time.Second))
			e.play(tr)
		}})
	}
	return mixed
}
