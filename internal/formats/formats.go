// Package formats numbers every format and protocol that carries a version. The
// code that writes and checks each takes its number from here, so that what
// "shoal version" prints is what the program does.
package formats

// What is stored.
const (
	Store    = 1
	Journal  = 1
	OSDMap   = 1
	MonStore = 1
	MonState = 1
	Backup   = 1
	Topology = 1
	Stripe   = 1
	Intent   = 1
	Lock     = 1
	Image    = 1
	Bucket   = 1
	Files    = 1
	Conf     = 1

	ImageBackup = 1
	BenchReport = 1
)

// What is spoken.
const (
	OldestWire = 1
	Wire       = 1
	Gossip     = 1
	Token      = 1

	BenchTeam = 1
)

// Format describes one of the constants.
type Format struct {
	Name    string `json:"name"`
	Version int    `json:"version"`
	Oldest  int    `json:"oldest,omitempty"` // Of a protocol that is negotiated.
	Covers  string `json:"covers"`
}

// All lists them all.
func All() []Format {
	return []Format{
		{"wire", Wire, OldestWire, "connections between clients, monitors and OSDs"},
		{"gossip", Gossip, 0, "gossip among the daemons"},
		{"token", Token, 0, "join tokens"},
		{"conf", Conf, 0, "conf files, their keys, and the folders that they describe"},
		{"store", Store, 0, "an OSD's label, records and index"},
		{"journal", Journal, 0, "the framing of an OSD's journal"},
		{"osd-map", OSDMap, 0, "the cluster map that an OSD keeps"},
		{"mon-store", MonStore, 0, "a monitor's log"},
		{"mon-state", MonState, 0, "the monitors' snapshots"},
		{"mon-backup", Backup, 0, "backups of the monitors"},
		{"topology", Topology, 0, "topologies, and how they place data"},
		{"stripe", Stripe, 0, "striped objects"},
		{"intent", Intent, 0, "the records of unfinished striped writes"},
		{"lock", Lock, 0, "locks on objects"},
		{"image", Image, 0, "block images"},
		{"bucket", Bucket, 0, "S3 buckets and their objects"},
		{"files", Files, 0, "file systems"},
		{"image-backup", ImageBackup, 0, "backups of images in an S3 store"},
		{"bench-report", BenchReport, 0, "saved benchmarks"},
		{"bench-team", BenchTeam, 0, "benchmarks from several hosts"},
	}
}
