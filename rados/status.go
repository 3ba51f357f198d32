package rados

import "time"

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
	PGClean      PGState = "clean"      // Serving with every copy, and none has to move or can.
	PGRecovering PGState = "recovering" // Serving, while copies are made or moved.
	PGDegraded   PGState = "degraded"   // Serving, with copies missing and none being made.
	PGPeering    PGState = "peering"    // About to serve.
	PGUnknown    PGState = "unknown"    // Its primary has not reported lately.
	PGDown       PGState = "down"       // Too few of its OSDs are up for it to serve.
)

// Status is the monitors' view of the cluster.
type Status struct {
	Health   Health          `json:"health"`             // The worst Severity among Checks.
	Checks   []Check         `json:"checks"`             // Worst first. Empty when Health is HealthOK.
	Cluster  UUID            `json:"cluster"`            // Made with the cluster, and never changed.
	Epoch    Epoch           `json:"epoch"`              // Of the map that this describes.
	Monitors []MonStatus     `json:"monitors"`           // By ID, with the learners.
	OSDs     []OSDStatus     `json:"osds"`               // By ID.
	Pools    []PoolStatus    `json:"pools"`              // Oldest first. Those that the caller's key does not reach are left out.
	PGs      map[PGState]int `json:"pgs"`                // States that no PG is in are left out.
	Recovery *Recovery       `json:"recovery,omitempty"` // Nil unless copies are being made or moved.

	// Settled is true when every monitor and every OSD that is in is up, and
	// every PG serves with its copies where placement wants them: nothing more
	// can move. Otherwise Pending says what is not so.
	Settled bool   `json:"settled"`
	Pending string `json:"pending,omitempty"`
	// CountAge is set while more data could make the autoscaler split a pool, or the
	// balancer move copies. Settled then holds only for the writes that are older than this.
	CountAge time.Duration `json:"-"`
}

// Check is one problem of a cluster.
type Check struct {
	Name     string `json:"name"`     // Stable, for scripts: "osd_down".
	Severity Health `json:"severity"` // Never HealthOK.
	Cause    string `json:"cause"`    // What is wrong, in words for people.
	Next     string `json:"next"`     // What to do about it.
}

// Recovery is the progress of making and moving copies. Its figures are estimates.
type Recovery struct {
	PGs         int     `json:"pgs"`              // That are recovering.
	ObjectsLeft int64   `json:"objects_left"`     // Copies to fetch or compare.
	Fraction    float64 `json:"fraction"`         // Of the bytes, from 0 to 1, since the leading monitor first saw this recovery.
	Rate        int64   `json:"bytes_per_second"` // Over the last few seconds, for all OSDs.
	SecondsLeft int64   `json:"seconds_left"`     // Zero if not known.
	Stuck       int     `json:"stuck_pgs"`        // Of PGs, those whose new copy has no room. While there are any, no time is known.
}

// MonStatus is the state of one monitor.
type MonStatus struct {
	ID       MonID  `json:"id"`             // It stays the same if the monitor's address changes.
	Addr     string `json:"addr"`           // The host:port that it advertises.
	Host     string `json:"host,omitempty"` // The name of its host. Empty in a lab.
	Learner  bool   `json:"learner"`        // It is new, and has no vote yet.
	Leader   bool   `json:"leader"`         // It leads the monitors, and made this Status.
	InQuorum bool   `json:"in_quorum"`      // The leader hears it, and it is not still catching up.
	Free     int64  `json:"free"`           // Bytes on its file system. Negative if not known.
}

// OSDStatus is the state of one OSD. Size, Used and Room are bytes as it last
// reported them, and zero if the leading monitor has never heard from it.
type OSDStatus struct {
	ID        OSDID  `json:"id"`               // The N of "osd.N". It is never reused.
	Addr      string `json:"addr"`             // The host:port of its latest boot.
	Up        bool   `json:"up"`               // It has booted, and has not been marked down since.
	In        bool   `json:"in"`               // Placement may choose it, even while it is down.
	Reporting bool   `json:"reporting"`        // Up, and heard from in the last few seconds.
	Size      int64  `json:"size"`             // What its device has for data.
	Used      int64  `json:"used"`             // Of Size. While its index's file system is full, all but the reserve.
	Room      int64  `json:"room"`             // What it still takes, by the worse of its device and its index's file system.
	Slow      bool   `json:"slow"`             // Its pings are slow. It keeps its copies, and leads only where no other can.
	Lost      bool   `json:"lost"`             // Given up by an admin, and not seen since.
	Recovered int64  `json:"recovered"`        // Bytes that it has taken in to catch up, since it started.
	Repaired  int64  `json:"repaired"`         // Times that it was given good data for bad, since it started.
	Reason    string `json:"reason,omitempty"` // Why it is down or slow.

	Maintenance bool `json:"maintenance"` // Its host is in maintenance.
}

// PoolStatus is the state of one pool. Objects and Bytes count one copy, as the
// primaries last reported them.
type PoolStatus struct {
	ID         PoolID  `json:"id"`            // It outlasts a rename, and is never reused.
	Name       string  `json:"name"`          // Unique among the pools, and changed by a rename.
	Size       int     `json:"size"`          // The copies that each object should have.
	MinSize    int     `json:"min_size"`      // A PG with fewer complete copies does not serve.
	EC         string  `json:"ec"`            // The erasure code, such as "4+2", or empty. With one, the sizes count shards.
	Ack        AckMode `json:"ack"`           // How many copies a write waits for.
	Rule       string  `json:"rule"`          // The name of its placement rule.
	PGs        int     `json:"pgs"`           // How many it has now: a power of two.
	TargetPGs  int     `json:"target_pgs"`    // Differs from PGs during a split or merge.
	Autoscale  bool    `json:"autoscale"`     // The monitors choose the number of PGs.
	Clean      int     `json:"clean_pgs"`     // Its PGs that are in the state PGClean.
	Objects    int64   `json:"objects"`       // As in PGStatus, summed over its PGs.
	Bytes      int64   `json:"bytes"`         // Likewise.
	MaxBytes   int64   `json:"max_bytes"`     // Zero is no quota.
	MaxObjects int64   `json:"max_objects"`   // The quota on Objects. Zero is none.
	Damaged    int64   `json:"damaged"`       // Objects that no copy holds intact.
	Scrubbing  int     `json:"scrubbing_pgs"` // PGs that have yet to finish the latest round of scrub.
}
