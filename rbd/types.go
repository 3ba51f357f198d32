package rbd

import (
	"fmt"
	"time"
)

const (
	// MaxSize is the size of the largest image: 1 PiB.
	MaxSize int64 = 1 << 50
	// ObjectSize is how much of an image one object holds. I/O that does not cross
	// a multiple of it is one request.
	ObjectSize = 4 << 20
)

// Info describes an image.
type Info struct {
	Name      string     // Unique in its pool and namespace.
	ID        string     // Stays the same through a rename.
	Size      int64      // In bytes, written or not.
	Created   time.Time  // By the clock of the process that made it.
	Parent    *Parent    // Nil unless it is a clone.
	Snapshots []Snapshot // Oldest first.
	Limits    Limits     // Zero unless some were set.
	Owner     *Holder    // As recorded, so it may be dead: see Status. Nil if there is none.
	Pending   string     // An operation that is under way or was interrupted, such as "rollback".
}

// Snapshot is an image as it was at one moment.
type Snapshot struct {
	ID      uint64    // Later ones have higher ids, with gaps: the whole pool shares the numbers.
	Name    string    // Unique among the image's snapshots.
	Size    int64     // The image's at that moment, in bytes.
	Created time.Time // By the clock of the owner that took it.
}

// Parent is the snapshot that a clone reads where it has no data of its own.
type Parent struct {
	Pool, Namespace, Image, Snapshot string // Their present names. If it is Gone, Pool is an old one, and Image and Snapshot are empty.
	Overlap                          int64  // How much of it shows. Shrinking the clone lowers this.
	Gone                             bool   // Its pool has been removed, so what the clone had not copied is lost.
}

// Child is a clone of one of an image's snapshots.
type Child struct {
	Pool, Namespace, Image string // Where the clone is, and its name.
	Snapshot               string // The parent's.
	Trashed                bool   // It is in the trash, and still depends on the snapshot.
}

// Limits bound an open image's reads and writes together. Zero is no limit.
type Limits struct {
	_ struct{} // Literals must name their fields, so that more can be added.

	IOPS           int64 // Operations a second. A discard is one, of no bytes.
	BytesPerSecond int64 // Like IOPS, it allows bursts of a tenth of a second's worth.
}

// Holder is a process that owns an image.
type Holder struct {
	Host  string    // Its host's name, as that gives it. Empty if it could not be read.
	PID   int       // On that host.
	Label string    // From OwnerLabel, or else the work that it does, such as "create". It may be empty.
	Since time.Time // When it set out to own the image, by its own clock.
}

// String describes the holder for a message.
func (h Holder) String() string {
	who := fmt.Sprintf("process %d on %s", h.PID, printable(h.Host))
	if h.Label != "" {
		who += " (" + printable(h.Label) + ")"
	}
	return who + " since " + h.Since.Local().Format(time.DateTime)
}

// Use says who has an image open.
type Use struct {
	Owner   *Holder // Nil if there is none.
	Alive   bool    // The owner has just answered.
	Readers int     // Read-only Images that have just answered.
}

// Space is what a snapshot, or the image itself, holds. A parent's data is not counted.
type Space struct {
	Snapshot string // Empty for the image itself.
	Size     int64  // In bytes, holes included.
	Data     int64  // Bytes that are not holes.
	Added    int64  // Those of Data that the snapshot before does not share. Their sum is the space taken.
}

// Trashed is an image in the trash.
type Trashed struct {
	ID, Name string    // Only ID is unique: the name is free for another image.
	Size     int64     // In bytes, written or not.
	When     time.Time // It was put there, by the clock of the process that did so.
}

// Extent is a run of an image's bytes.
type Extent struct {
	Offset, Length int64 // In bytes. Offset is from the image's start.
}

// Change is a run of bytes that may have changed.
type Change struct {
	Offset, Length int64 // In bytes. Offset is from the image's start.
	Zero           bool  // It now reads as zeros.
}
