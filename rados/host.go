package rados

// HostRemoval lists what removing a host takes away. It is empty if nothing of the host is left.
type HostRemoval struct {
	Epoch  Epoch   `json:"epoch"`
	Mons   []MonID `json:"monitors"`
	OSDs   []OSDID `json:"osds"`
	Key    bool    `json:"key"`    // The one that it got by joining.
	Bucket bool    `json:"bucket"` // Its place in the topology.
}
