package rados

// Usage says how full a cluster is, in bytes, from the OSDs' latest reports.
type Usage struct {
	// The totals are of the OSDs that are in.
	Size int64 `json:"size"`
	Used int64 `json:"used"`
	Room int64 `json:"room"`

	Pools []PoolUsage `json:"pools"` // Oldest first.
	OSDs  []OSDUsage  `json:"osds"`  // By ID.
}

// PoolUsage is what a pool holds and can still take, counting one copy.
type PoolUsage struct {
	ID      PoolID `json:"id"`
	Name    string `json:"name"`
	Size    int    `json:"size"`
	EC      string `json:"ec"` // As in PoolStatus.
	Objects int64  `json:"objects"`
	Bytes   int64  `json:"bytes"`
	Raw     int64  `json:"raw"`     // What Bytes come to in all the copies or shards that are complete.
	Counted bool   `json:"counted"` // Every PG and OSD of the pool has reported. Otherwise the figures leave some out.

	// Usable is what can be written, spread over the pool's PGs, before the first of
	// their OSDs refuses writes or the quota is reached. It allows for the moves that
	// are under way. Pools that share OSDs draw on the same room.
	Usable int64 `json:"usable"`
	// LimitedBy is the OSD that fills first, or NoOSD if the quota comes before, or no OSD has reported.
	LimitedBy  OSDID `json:"limited_by"`
	MaxBytes   int64 `json:"max_bytes"`
	MaxObjects int64 `json:"max_objects"`
}

// OSDUsage is the fill of one OSD. Size, Used and Room are as in OSDStatus.
type OSDUsage struct {
	ID        OSDID  `json:"id"`
	Class     string `json:"class"`
	Up        bool   `json:"up"`
	In        bool   `json:"in"`
	Size      int64  `json:"size"`
	Used      int64  `json:"used"`
	Room      int64  `json:"room"`
	PGs       int    `json:"pgs"`       // That are placed on it.
	Primaries int    `json:"primaries"` // That it leads.

	Maintenance bool `json:"maintenance"`
}
