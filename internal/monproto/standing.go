package monproto

import (
	"fmt"

	"github.com/shoal-storage/shoal/rados"
)

// Standing is a monitor's place in its group.
type Standing struct {
	Term      uint64 // Of two monitors that claim to lead, the one with the higher term does.
	Leading   bool
	HasLeader bool
	Leader    rados.MonID
	Reachable int // Without a leader: the monitors that it hears, itself included.
	Monitors  int
	Full      bool // Its file system is, so it has paused.
}

func (s Standing) String() string {
	switch need := s.Monitors/2 + 1; {
	case s.Full:
		return "its file system is full, and it goes on once some space is freed"
	case s.HasLeader:
		return fmt.Sprintf("mon.%d leads", s.Leader)
	case s.Reachable < need:
		return fmt.Sprintf("no quorum: it reaches %d of %d monitors and needs %d", s.Reachable, s.Monitors, need)
	}
	return "an election is under way"
}
