package clustermap

import (
	"slices"

	"github.com/shoal-storage/shoal/internal/namespaces"
	"github.com/shoal-storage/shoal/rados"
)

// Fence bars a session from Epoch on.
type Fence struct {
	Session rados.SessionID
	Epoch   rados.Epoch
	// Scope is where the session is barred, and empty for everywhere. It holds what
	// those who asked for the fence may write, so that no key can stop another's
	// work beyond its own reach.
	Scope []namespaces.Place `msgpack:",omitempty"`
}

// Bars reports whether f, which may be nil, holds in all of a place.
func (f *Fence) Bars(p namespaces.Place) bool {
	return f != nil && (len(f.Scope) == 0 || slices.ContainsFunc(f.Scope, p.Within))
}

// Fence returns the fence of a session, or nil. It knows nothing of fences up to FenceFloor.
func (m *Map) Fence(session rados.SessionID) *Fence {
	if i, ok := slices.BinarySearchFunc(m.Fences, Fence{Session: session}, compareFences); ok {
		return &m.Fences[i]
	}
	return nil
}

// Fenced reports whether the map lists a session as barred everywhere.
func (m *Map) Fenced(session rados.SessionID) bool {
	f := m.Fence(session)
	return f != nil && len(f.Scope) == 0
}
