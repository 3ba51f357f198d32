package rados

// Usage says how full a cluster is, in bytes, from the OSDs' latest reports.
type Usage struct {
	// Size is what the devices have for data. The totals are of the OSDs that are in.
	Size int64 `json:"size"`
	Used int64 `json:"used"` // Of Size, by all copies and shards.
	Room int64 `json:"room"` // What those OSDs still take, before it is divided among copies.

	Pools []PoolUsage `json:"pools"` // Oldest first.
	OSDs  []OSDUsage  `json:"osds"`  // By ID.
}

// PoolUsage is what a pool holds and can still take, counting one copy.
type PoolUsage struct {
	ID      PoolID `json:"id"`      // It outlasts a rename, and is never reused.
	Name    string `json:"name"`    // Unique among the pools, and changed by a rename.
	Size    int    `json:"size"`    // Copies, or shards of both kinds. It is not a number of bytes.
	EC      string `json:"ec"`      // As in PoolStatus.
	Objects int64  `json:"objects"` // As in PGStatus, summed over its PGs.
	Bytes   int64  `json:"bytes"`   // Likewise.
	Raw     int64  `json:"raw"`     // What Bytes come to in all the copies or shards that are complete.
	Counted bool   `json:"counted"` // Every PG and OSD of the pool has reported. Otherwise the figures leave some out.

	// Usable is what can be written, spread over the pool's PGs, before the first of
	// their OSDs refuses writes or the quota is reached. It allows for the moves that
	// are under way. Pools that share OSDs draw on the same room.
	Usable int64 `json:"usable"`
	// LimitedBy is the OSD that fills first, or NoOSD if the quota comes before, or no OSD has reported.
	LimitedBy  OSDID `json:"limited_by"`
	MaxBytes   int64 `json:"max_bytes"`   // The quota on Bytes. Zero is none.
	MaxObjects int64 `json:"max_objects"` // The quota on Objects. Zero is none.
}

// OSDUsage is the fill of one OSD. Size, Used and Room are as in OSDStatus.
type OSDUsage struct {
	ID        OSDID  `json:"id"`        // The N of "osd.N". It is never reused.
	Class     string `json:"class"`     // Such as "ssd". It may be empty.
	Up        bool   `json:"up"`        // It has booted, and has not been marked down since.
	In        bool   `json:"in"`        // Placement may choose it, and it counts in the totals.
	Size      int64  `json:"size"`      // Bytes that its device has for data.
	Used      int64  `json:"used"`      // Those of them that are taken.
	Room      int64  `json:"room"`      // Bytes that it still takes. Never negative.
	PGs       int    `json:"pgs"`       // That are placed on it.
	Primaries int    `json:"primaries"` // That it leads.

	Maintenance bool `json:"maintenance"` // Its host is in maintenance.
}
