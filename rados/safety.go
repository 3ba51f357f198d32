package rados

// Safety says whether some OSDs can be stopped, or destroyed, and if not, why.
type Safety struct {
	OSDs   []OSDID `json:"osds"`             // Those asked about, in rising order, each once.
	Safe   bool    `json:"safe"`             // For all of them at once. If it is false, Reason says why.
	Reason string  `json:"reason,omitempty"` // With the next step.
	// Passing is true if the reason should go away by itself.
	Passing bool `json:"passing"`

	// PGs have a copy on any of them, and Bytes is about what those copies hold.
	PGs   int   `json:"pgs"`
	Bytes int64 `json:"bytes"`
	Leads int   `json:"leads"` // Those whose primary is one of them, and up.
}
