package rados

// Change says what an admin's change does, or with DryRun what it would do. Its
// sizes are estimates, from the OSDs' latest reports.
type Change struct {
	Epoch  Epoch `json:"epoch"`   // From which it holds. In a dry run, the one that it was tried on.
	DryRun bool  `json:"dry_run"` // Nothing was changed.

	PGs    int   `json:"pgs"`    // That gain a copy on some OSD.
	Copies int   `json:"copies"` // That are to be made.
	Shards int   `json:"shards"` // Those of them that are shards of an erasure code.
	Bytes  int64 `json:"bytes"`  // In those copies.

	OSDs  []OSDChange `json:"osds"`  // By ID.
	Notes []string    `json:"notes"` // Warnings, and what follows from the change.
}

// OSDChange is the fill of one OSD now, and once all moves have ended.
type OSDChange struct {
	ID         OSDID `json:"id"`          // In a preview of new OSDs, the one that it would get.
	Capacity   int64 `json:"capacity"`    // It refuses writes from here on. Zero if not known.
	UsedBefore int64 `json:"used_before"` // Bytes, as last reported.
	UsedAfter  int64 `json:"used_after"`  // Bytes, as estimated.
	PGsBefore  int   `json:"pgs_before"`  // That are placed on it now, whether or not their copies have arrived.
	PGsAfter   int   `json:"pgs_after"`   // That the change leaves placed on it.
}
