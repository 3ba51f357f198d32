package rados

import "time"

// PGStatus is the state of one placement group. What the primary reports is
// zero until the leading monitor has heard from it.
type PGStatus struct {
	ID    string  `json:"id"`              // As in "1.2f".
	Pool  string  `json:"pool"`            // Its pool's present name.
	State PGState `json:"state"`           // The leading monitor's verdict, from the map and the primary's report.
	Phase string  `json:"phase,omitempty"` // What it is doing or lacks, in a few words.

	OSDs        []OSDID `json:"osds"`         // The members: the complete copies.
	Placement   []OSDID `json:"placement"`    // Where the copies belong.
	Primary     OSDID   `json:"primary"`      // NoOSD if none can lead.
	Learners    []OSDID `json:"learners"`     // The copies that are being made.
	WaitingFor  []OSDID `json:"waiting_for"`  // The OSDs that keep it from a better State, if any are known.
	NoRoom      []OSDID `json:"no_room"`      // The learners that lack space.
	Ballot      Ballot  `json:"ballot"`       // Of the peering that chose the members. Zero before the first.
	WriteQuorum int     `json:"write_quorum"` // Members that hold every acknowledged write.
	// PeeringQuorum is the number of members, or of different shards, that it takes to be sure of every write.
	PeeringQuorum int `json:"peering_quorum"`

	// EC is as in PoolStatus. With one, Shards has the number of the shard that each of OSDs holds, the
	// data shards coming first from 0. After a merge that may differ over the PG's range, as in "0/3".
	EC     string   `json:"ec"`
	Shards []string `json:"shards,omitempty"`

	LogTail    uint64 `json:"log_tail"`    // The number of the last entry that the primary has trimmed from its log.
	LogApplied uint64 `json:"log_applied"` // That of the last one that it has applied to the objects.
	LogLast    uint64 `json:"log_last"`    // That of the newest one, which may not be committed yet.

	Objects     int64 `json:"objects"`      // As stored: each part of a striped object is one. Earlier versions do not count.
	Bytes       int64 `json:"bytes"`        // The sizes of those, holes included, counting one copy.
	ObjectsLeft int64 `json:"objects_left"` // About how many the learners have yet to fetch or compare.

	Scrubbing bool     `json:"scrubbing"`  // Its primary is in the midst of a scrub.
	LastScrub *PGScrub `json:"last_scrub"` // Nil if it has never finished one.
	Damage    []Damage `json:"damage"`     // The first few objects.
}

// PGScrub is the outcome of one scrub of one placement group.
type PGScrub struct {
	Round    uint64    `json:"round"`    // A pool's rounds rise with each scrub that is due or asked for.
	Finished time.Time `json:"finished"` // By the clock of the monitor that led.
	Objects  int64     `json:"objects"`  // That were checked, without the earlier versions that snapshots show.
	Bytes    int64     `json:"bytes"`    // The sizes of one copy of those, and of the earlier versions too.
	Repaired int64     `json:"repaired"` // Objects of which a copy was mended.
	Damaged  int64     `json:"damaged"`  // Objects that could not be.
}

// ScrubReport sums up the placement groups of a pool that have finished a round
// of scrub, or a later one.
type ScrubReport struct {
	Pool     string   `json:"pool"`              // Its present name.
	EC       string   `json:"ec"`                // As in PoolStatus.
	Round    uint64   `json:"round"`             // The one that is reported on; see PGScrub.
	PGs      int      `json:"pgs"`               // All that the pool has.
	Done     int      `json:"done_pgs"`          // Those that have finished. The scrub is over when all have.
	Blocked  int      `json:"blocked_pgs"`       // Not done, and not serving.
	Objects  int64    `json:"objects"`           // As in PGScrub, summed over the PGs that are done.
	Bytes    int64    `json:"bytes"`             // Likewise.
	Repaired int64    `json:"repaired"`          // Objects of which a copy was mended.
	Damaged  int64    `json:"damaged"`           // Objects that could not be.
	Damage   []Damage `json:"damage"`            // Some of those, if there are many.
	Pending  string   `json:"pending,omitempty"` // What the other PGs wait for.
}

// Damage is an object that no copy holds intact.
type Damage struct {
	PG        string `json:"pg"`        // As in "1.2f". For a Part, the one that holds the part.
	Namespace string `json:"namespace"` // Empty for the default one, or for a Part that could not be traced.
	Name      string `json:"name"`      // The object's. It can be empty if Part is set.
	// Offset and Length span the bytes that are bad in every copy. If Length is
	// zero, the copies pass their checksums but differ, and none has a majority.
	Offset int64 `json:"offset"`
	Length int64 `json:"length"`
	// InSnapshot is set for an earlier version, which only snapshots show. Removing them ends it.
	InSnapshot bool `json:"in_snapshot"`
	// Part is set if the damage is in a part of a striped object, and is that part's
	// own name. The other fields then describe the whole object. Name is empty if
	// the part is gone or could not be traced.
	Part string `json:"part,omitempty"`
	// Garbage marks a part that holds none of the object's present data, which was
	// replaced or removed, or has not been written to its end. Offset is then within the part.
	Garbage bool `json:"garbage"`
}

// Loss says what giving up an OSD costs each placement group of which it is a member.
type Loss struct {
	OSD    OSDID `json:"osd"`     // The one to be given up.
	UpFrom Epoch `json:"up_from"` // When it last booted.

	Safe    []LossPG `json:"safe"`                  // Other members that are up hold every acknowledged write.
	Unsure  []LossPG `json:"safe_if_others_return"` // Some writes may be only on it and on members that are down.
	Writes  []LossPG `json:"may_lose_writes"`       // The other members may lack the latest ones.
	Objects []LossPG `json:"lose_objects"`          // No other member is intact: these start again, empty.
}

// LossPG is a placement group in a Loss.
type LossPG struct {
	ID      string  `json:"id"`           // As in "1.2f".
	Pool    string  `json:"pool"`         // Its pool's present name.
	Others  []OSDID `json:"other_osds"`   // The members that remain.
	Awaited []OSDID `json:"awaited_osds"` // In Unsure, those of them that are down.
	Stale   []OSDID `json:"stale_osds"`   // Where it is placed without being a member. These may hold older copies.
	// Objects and Bytes are as last reported or scrubbed. If Counted is false,
	// the leading monitor knows neither.
	Counted bool  `json:"counted"`
	Objects int64 `json:"objects"`
	Bytes   int64 `json:"bytes"`
	// EC is as in PoolStatus. With one, ShardsLeft counts the different shards that remain, up or down.
	EC         string `json:"ec"`
	ShardsLeft int    `json:"shards_left,omitempty"`
}
