package rados

// Safety says whether some OSDs can be stopped, or destroyed, and if not, why.
type Safety struct {
	OSDs   []OSDID `json:"osds"`
	Safe   bool    `json:"safe"`
	Reason string  `json:"reason,omitempty"` // With the next step.
	// Passing is true if the reason should go away by itself.
	Passing bool `json:"passing"`

	// The placement groups that have a copy on any of them, and about how many bytes those copies hold.
	PGs   int   `json:"pgs"`
	Bytes int64 `json:"bytes"`
	Leads int   `json:"leads"` // Those whose primary is one of them, and up.
}
