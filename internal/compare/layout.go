//go:build linux

package main

// layout is how a pool stores its objects. Each has clusters and a table of its own.
type layout int

const (
	threeCopies layout = iota
	erasureCoded
	behindGateway // Three copies, through S3.
)

// What both systems have in common. scripts/ceph-cluster has the same.
const (
	pool         = "bench"
	pgs          = 32
	copies       = 3
	dataShards   = 4
	parityShards = 2
)

const codedOSDSize = 3 * gib

// osds is just enough for the pool, so every OSD holds a part of every object.
func (l layout) osds() int {
	if l == erasureCoded {
		return dataShards + parityShards
	}
	return copies
}

func (l layout) String() string {
	switch l {
	case erasureCoded:
		return "Erasure code 4+2 on six OSDs"
	case behindGateway:
		return "Through S3, with three copies on three OSDs"
	}
	return "Three copies on three OSDs"
}

// tableShape is the cluster in which either system does a layout's rows.
func (o options) tableShape(l layout) shape {
	s := shape{layout: l, osdSize: o.osdSize, wire: "crc"}
	if l == erasureCoded {
		s.osdSize = codedOSDSize
	}
	return s
}

// shape is the settings of a cluster.
type shape struct {
	layout  layout
	osdSize int64
	wire    string // Shoal's only. Empty leaves the lab and its pool at their defaults.
}

// room is the disk space for the OSDs and their indexes.
func (s shape) room() int64 { return int64(s.layout.osds())*s.osdSize + 2*gib }

// writeLimit is the most bytes that a row of new objects may write. Nothing is
// removed between rows, so all of them have to fit together.
func (s shape) writeLimit(l load) int64 {
	switch {
	case l.small():
		return s.osdSize / 8
	case s.layout == erasureCoded:
		// A quarter of each OSD. BlueStore also keeps its database and log there.
		return s.osdSize
	}
	return s.osdSize * 3 / 8
}
