package rados

// HostRemoval lists what removing a host takes away. It is empty if nothing of the host is left.
type HostRemoval struct {
	Epoch  Epoch   `json:"epoch"`    // From which it holds. In a dry run, the one that it was tried on.
	Mons   []MonID `json:"monitors"` // Its monitor, if it has one.
	OSDs   []OSDID `json:"osds"`     // Those that the topology has under it, even if they never booted.
	Key    bool    `json:"key"`      // The one that it got by joining.
	Bucket bool    `json:"bucket"`   // Its place in the topology.
}
