package monstate

import (
	"slices"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/namespaces"
	"github.com/shoal-storage/shoal/rados"
)

const (
	// MaxFences bounds the fences in the map. One more trims the older half, so a
	// client meets the floor only after missing thousands of epochs.
	MaxFences = 4096
	// maxScopeBytes trims them sooner if their scopes are unusually large.
	maxScopeBytes = 4 << 20
	// maxScope leaves room for several keys to fence one session.
	maxScope = 4 * rados.MaxGrants
)

// Fence bars a session, and returns the epoch from which it is barred.
func (s *State) Fence(req monproto.Fence) (rados.Epoch, error) {
	if req.Session == 0 {
		return 0, rados.Errorf(rados.Invalid, "session 0 stands for no session and cannot be fenced")
	}
	scope := req.Scope
	if old := s.m.Fence(req.Session); old != nil {
		fresh := keep(scope, func(p namespaces.Place) bool { return !old.Bars(p) })
		if len(old.Scope) == 0 || len(scope) > 0 && len(fresh) == 0 {
			return old.Epoch, nil
		}
		if len(scope) > 0 {
			scope = slices.Concat(old.Scope, fresh)
		}
	}
	if len(scope) > maxScope {
		return 0, rados.Errorf(rados.TooLarge, "a session is fenced in up to %d pools or namespaces; fence it with an admin's key", maxScope)
	}
	inc := s.increment()
	inc.Fences = []clustermap.Fence{{Session: req.Session, Epoch: inc.Epoch, Scope: scope}}
	if len(s.m.Fences) >= MaxFences || scopeBytes(s.m.Fences) >= maxScopeBytes {
		epochs := make([]rados.Epoch, len(s.m.Fences))
		for i, f := range s.m.Fences {
			epochs[i] = f.Epoch
		}
		slices.Sort(epochs)
		inc.FenceFloor = epochs[len(epochs)/2-1]
	}
	s.advance(inc)
	return inc.Epoch, nil
}

func scopeBytes(fences []clustermap.Fence) (n int) {
	const encoded = 32 // About what a place takes beside its namespace.
	for i := range fences {
		for _, p := range fences[i].Scope {
			n += encoded + len(p.Namespace)
		}
	}
	return n
}
