package meta

import "sync"

const (
	hintsPerGeneration = 1 << 15
	maxHint            = 256
)

// hints are what keys were last seen to hold, with nil for absent. They may be wrong at
// any time: a txn checks each one that it has used. They only save it round trips.
type hints struct {
	mu         sync.Mutex
	young, old map[string][]byte
}

func (h *hints) get(key string) (value []byte, ok bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if value, ok = h.young[key]; !ok {
		value, ok = h.old[key]
	}
	return value, ok
}

func (h *hints) put(key string, value []byte) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(value) > maxHint {
		delete(h.young, key)
		delete(h.old, key)
		return
	}
	if h.young == nil || len(h.young) >= hintsPerGeneration {
		h.young, h.old = map[string][]byte{}, h.young
	}
	if value != nil { // It may be part of a large reply.
		value = append([]byte{}, value...)
	}
	h.young[key] = value
}
