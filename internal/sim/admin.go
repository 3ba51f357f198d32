package sim

// change is an admin's, at any moment.
func (s *storm) change() {
	if s.calm {
		return
	}
	s.Mon.SetPGs(pick(s.rand, 1, 1, 2, 4, 8))
	if s.chance(0.3) {
		s.ambush()
	}
}
