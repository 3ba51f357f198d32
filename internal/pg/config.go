package pg

import (
	"time"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/rados"
)

// Lease is how long a grant binds its member. Safety depends on all OSDs using
// the same value, so it is no setting.
const Lease = 250 * time.Millisecond

// The holder gives up early, which covers clocks that run at different rates.
const heldLease = Lease * 9 / 10

// Config is what the PGs of one OSD share. Only Self and Boot bear on safety.
type Config struct {
	Self rados.OSDID
	Boot Time // When the OSD started. It may have granted leases until then.

	Resend   time.Duration // Between repeats of a small message that got no answer.
	Repeat   time.Duration // The same for one that is, or asks for, a large one.
	Grace    time.Duration // How long peering waits for an up OSD that it can do without.
	Patience time.Duration // How long an OSD may make no progress before it is left out.
	Crowding time.Duration // The same for one whose backlog holds clients up.
	Shun     time.Duration // How long an OSD that was left out stays out.
	Hold     time.Duration // How long an op waits before it is told to come again.

	Window      object.Seq // Entries logged beyond what every member has durably applied.
	LogClean    object.Seq // Applied entries kept while no copy is missing.
	LogDegraded object.Seq // The same while one is.
	TrimBatch   object.Seq

	PageBytes  int64 // Of objects in one message of a catch-up.
	DeltaBytes int64 // Changes beyond this are sent as a whole object, in pages.
	PageItems  int   // Objects asked for, or listed, at once.

	Recovery *Pacer // Of the pages that learners pull.
	Scrubs   *Pacer // Of the pages that primaries have inspected.
	Trims    *Pacer // Of dead clones.
	Starts   *Pacer // Of long logs on their way to learners, which take much memory.
	Earmarks *Earmarks
	Gathered *Budget
}

// NewConfig returns the settings of a real OSD. The longest log fits one frame
// even with the longest names.
func NewConfig(self rados.OSDID, boot Time) *Config {
	return &Config{
		Self: self, Boot: boot,
		Resend: 200 * time.Millisecond, Repeat: 2 * time.Second, Grace: time.Second,
		Patience: 10 * time.Second, Crowding: time.Second, Shun: 3 * time.Second, Hold: 5 * time.Second,
		Window: 4096, LogClean: 1024, LogDegraded: 24 << 10, TrimBatch: 256,
		PageBytes: 4 << 20, DeltaBytes: 16 << 20, PageItems: 256,
		Recovery: NewPacer(4), Scrubs: NewPacer(2), Trims: NewPacer(2), Starts: NewPacer(2), Earmarks: &Earmarks{},
		Gathered: &Budget{Limit: 64 << 20},
	}
}
