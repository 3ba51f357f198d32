package rados

// Health sums up a cluster, or grades one of its problems.
type Health string

// The grades of health.
const (
	HealthOK    Health = "ok"
	HealthWarn  Health = "warn"  // Something needs attention, or is not known yet.
	HealthError Health = "error" // Some data cannot be read or written, or the map cannot change.
)

// PGState says how well a placement group is doing.
type PGState string

// The states of a placement group, from best to worst.
const (
	PGClean      PGState = "clean"      // Serving, with every copy where it belongs.
	PGRecovering PGState = "recovering" // Serving, while copies are made or moved.
	PGDegraded   PGState = "degraded"   // Serving, with copies missing and none being made.
	PGPeering    PGState = "peering"    // About to serve.
	PGUnknown    PGState = "unknown"    // Its primary has not reported lately.
	PGDown       PGState = "down"       // Too few of its OSDs are up for it to serve.
)

// Status is the monitors' view of the cluster.
type Status struct {
	Health   Health          `json:"health"`
	Checks   []Check         `json:"checks"` // Worst first. Empty when Health is HealthOK.
	Cluster  UUID            `json:"cluster"`
	Epoch    Epoch           `json:"epoch"`
	Monitors []MonStatus     `json:"monitors"`
	OSDs     []OSDStatus     `json:"osds"`
	Pools    []PoolStatus    `json:"pools"`
	PGs      map[PGState]int `json:"pgs"` // States that no PG is in are left out.

	// Settled is true when every monitor and every OSD that is in is up, and
	// every PG is clean. Otherwise Pending says what is not.
	Settled bool   `json:"settled"`
	Pending string `json:"pending,omitempty"`
}

// Check is one problem of a cluster.
type Check struct {
	Name     string `json:"name"` // Stable, for scripts: "osd_down".
	Severity Health `json:"severity"`
	Cause    string `json:"cause"`
	Next     string `json:"next"` // What to do about it.
}

// MonStatus is the state of one monitor.
type MonStatus struct {
	ID       MonID  `json:"id"`
	Addr     string `json:"addr"`
	Leader   bool   `json:"leader"`
	InQuorum bool   `json:"in_quorum"`
}

// OSDStatus is the state of one OSD. Size and Used are bytes as it last
// reported them, and zero if the leading monitor has never heard from it.
type OSDStatus struct {
	ID        OSDID  `json:"id"`
	Addr      string `json:"addr"`
	Up        bool   `json:"up"`
	In        bool   `json:"in"`
	Reporting bool   `json:"reporting"` // Up, and heard from in the last few seconds.
	Size      int64  `json:"size"`
	Used      int64  `json:"used"`
	Reason    string `json:"reason,omitempty"` // Why it is down or slow.
}

// PoolStatus is the state of one pool. Objects and Bytes count one copy, as the
// primaries last reported them.
type PoolStatus struct {
	ID      PoolID  `json:"id"`
	Name    string  `json:"name"`
	Size    int     `json:"size"`
	MinSize int     `json:"min_size"`
	Ack     AckMode `json:"ack"`
	Rule    string  `json:"rule"`
	PGs     int     `json:"pgs"`
	Clean   int     `json:"clean_pgs"`
	Objects int64   `json:"objects"`
	Bytes   int64   `json:"bytes"`
}
