package rados

// Load is a rate of clients' ops. Copies, recovery and scrubs are not counted.
type Load struct {
	IOPS       float64 `json:"iops"`                   // Reads and writes.
	Reads      float64 `json:"reads_per_second"`       // Ops a second, listings included.
	Writes     float64 `json:"writes_per_second"`      // Ops a second.
	ReadBytes  float64 `json:"read_bytes_per_second"`  // Bytes a second.
	WriteBytes float64 `json:"write_bytes_per_second"` // Bytes a second, counting one copy.
	// Latency is the mean time, in milliseconds, from an op's arrival at its OSD to the answer.
	Latency float64 `json:"latency_ms"`
}

// Top is one sample of a cluster's load. Each list has the busiest first, and is
// bounded: its last row may be marked Other, and then sums up all that it leaves out.
type Top struct {
	Total   Load         `json:"total"`       // Of all the OSDs that answered, over the last two or three seconds.
	Clients []ClientLoad `json:"clients"`     // Those with ops in the sample.
	Images  []ImageLoad  `json:"images"`      // Only ops on their data count, and those are in Pools too.
	Pools   []PoolLoad   `json:"pools"`       // Those with ops in the sample.
	OSDs    []OSDLoad    `json:"osds"`        // All that answered, even if idle. This list is never cut short.
	Silent  []OSDID      `json:"silent_osds"` // Up, but gave no answer in time. Their load is missing.
}

// Caller is one connection to the cluster. The key and the address are proven; the
// program and its process id are what the client says.
type Caller struct {
	Key     string `json:"key"`     // The key's name.
	Addr    string `json:"addr"`    // Of its host.
	Program string `json:"program"` // Its file's name without the directory, cut to 64 bytes.
	PID     int    `json:"pid"`     // On its own host.
}

// ClientLoad is the load from one client.
type ClientLoad struct {
	Caller
	Load
	Capped bool `json:"capped"` // Some of its ops have waited for a cap.
	Other  bool `json:"other"`  // The row sums up the clients that are not listed, and has a zero Caller.
}

// ImageLoad is the load on one block image.
type ImageLoad struct {
	Pool      string `json:"pool"`      // Its name, or "#" and its id if the client's map lacks it.
	Namespace string `json:"namespace"` // Empty for the default one.
	Image     string `json:"image"`     // Its name, or its id if the name cannot be read.
	Load
	Other bool `json:"other"` // The row sums up the images that are not listed, and names none.
}

// PoolLoad is the load on one pool.
type PoolLoad struct {
	Pool string `json:"pool"` // Its name, or "#" and its id if the client's map lacks it.
	Load
	Other bool `json:"other"` // The row sums up the pools that are not listed, and names none.
}

// OSDLoad is the load on the PGs that one OSD leads.
type OSDLoad struct {
	OSD OSDID `json:"osd"` // It is up, and has answered.
	Load
	// Queue, Disk and Replica are the parts of Latency, in milliseconds: before an op starts,
	// at this OSD's disk, and then for other copies.
	Queue   float64 `json:"queue_ms"`
	Disk    float64 `json:"disk_ms"`
	Replica float64 `json:"replica_ms"`
}

// Wait is what an op waits for.
type Wait string

// What ops wait for.
const (
	WaitMap     Wait = "map"     // The client has a newer one than the OSD.
	WaitPeering Wait = "peering" // Or a split or merge of its PG.
	WaitReplica Wait = "replica"
	WaitDisk    Wait = "disk"
	WaitRepair  Wait = "repair" // Or the copying of its object.
	WaitCap     Wait = "cap"
	WaitMemory  Wait = "memory"
	WaitClient  Wait = "client" // To read earlier replies.
)

// SlowOp is an op that an OSD has yet to answer.
type SlowOp struct {
	Client    Caller  `json:"client"`             // Who sent it.
	OSD       OSDID   `json:"osd"`                // Where it waits.
	Kind      string  `json:"kind"`               // "read", "write" or "list".
	Pool      string  `json:"pool"`               // Its name, or "#" and its id if the OSD's map lacks it.
	Namespace string  `json:"namespace"`          // As stored: an image's objects, for one, are in ".rbd".
	Object    string  `json:"object"`             // As stored, so it may be a part of a striped object or of an image.
	PG        string  `json:"pg"`                 // As in "1.2f". Empty if the OSD's map lacks the pool.
	Age       float64 `json:"age_seconds"`        // Seconds that it has waited.
	WaitsFor  Wait    `json:"waits_for"`          // At this moment; it may have spent its Age on other things.
	Replicas  []OSDID `json:"replicas,omitempty"` // The OSDs that owe an answer.
	Detail    string  `json:"detail"`             // WaitsFor in words: "replica osd.2".
}

// SlowOps lists a cluster's slow ops.
type SlowOps struct {
	Ops    []SlowOp `json:"ops"`         // Oldest first, and at most 100 of each OSD.
	Total  int      `json:"total"`       // With those that are not listed.
	Silent []OSDID  `json:"silent_osds"` // Up, but gave no answer in time.
}

// Cap limits the ops of a key or a pool, for the whole cluster. Zero is no limit.
type Cap struct {
	IOPS      int64 `json:"max_iops" msgpack:",omitempty"`      // Reads and writes a second, together.
	Bandwidth int64 `json:"max_bandwidth" msgpack:",omitempty"` // Bytes a second, read and written.
}

// IsZero reports whether c limits nothing.
func (c Cap) IsZero() bool { return c == Cap{} }
