package monstate

import (
	"cmp"
	"slices"

	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/rados"
)

// MaxFences bounds the fences in the map. One more trims the older half, so a
// client meets the floor only after missing thousands of epochs.
const MaxFences = 4096

// Fence bars a session, and returns the epoch from which it is barred.
func (s *State) Fence(req monproto.Fence) (rados.Epoch, error) {
	if req.Session == 0 {
		return 0, rados.Errorf(rados.Invalid, "session 0 stands for no session and cannot be fenced")
	}
	i, found := slices.BinarySearchFunc(s.m.Fences, req.Session, func(f rados.Fence, id rados.SessionID) int {
		return cmp.Compare(f.Session, id)
	})
	if found {
		return s.m.Fences[i].Epoch, nil
	}
	inc := s.increment()
	inc.Fences = []rados.Fence{{Session: req.Session, Epoch: inc.Epoch}}
	if len(s.m.Fences) >= MaxFences {
		epochs := make([]rados.Epoch, len(s.m.Fences))
		for i, f := range s.m.Fences {
			epochs[i] = f.Epoch
		}
		slices.Sort(epochs)
		inc.FenceFloor = epochs[len(epochs)/2-1]
	}
	s.install(inc, mustApply(s.m, inc))
	return inc.Epoch, nil
}
