package bench

import "sync/atomic"

// slot is what the generator knows of one object.
//
// One op at a time changes an object, and reads go on beside it. A read loads the
// state before and after its call: the versions between the two are all that a
// correct cluster can have answered with.
type slot struct {
	name    string
	state   atomic.Uint64
	settled atomic.Uint64 // Bench.changes when the last change ended. Stored before state.
}

// state is a version, which rises when a change starts, and a condition.
type state uint64

// firstVersion is what the first put of an object writes.
const firstVersion = 1

type condition uint64

const (
	absent condition = iota
	present
	changing
	doubtful // A change failed, and may or may not have been applied.

	conditionBits = 2
)

func newState(version uint64, c condition) state { return state(version<<conditionBits | uint64(c)) }

func (s state) version() uint64     { return uint64(s) >> conditionBits }
func (s state) is(c condition) bool { return condition(s)&(1<<conditionBits-1) == c }

func (s *slot) load() state { return state(s.state.Load()) }

// claim starts a change, unless the state is no longer seen or one is under way.
func (s *slot) claim(seen state) (version uint64, ok bool) {
	version = seen.version() + 1
	return version, !seen.is(changing) && s.state.CompareAndSwap(uint64(seen), uint64(newState(version, changing)))
}

// take is claim for a slot that nobody else can want.
func (s *slot) take() (version uint64) {
	version, ok := s.claim(s.load())
	if !ok {
		panic("bench: two ops were given one object")
	}
	return version
}

// settle ends a change that was meant to leave the object in condition c.
func (s *slot) settle(version uint64, c condition, err error, now uint64) {
	if err != nil {
		c = doubtful
	}
	s.settled.Store(now)
	s.state.Store(uint64(newState(version, c)))
}
