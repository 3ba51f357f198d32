package clustermap

// Holder lets this module's own code read the map of a type that is public,
// without making the map part of its API. That type embeds a Holder.
type Holder struct{ newest func() *Map }

// NewHolder returns a Holder of whatever newest gives.
func NewHolder(newest func() *Map) Holder { return Holder{newest} }

func (h Holder) heldMap() *Map { return h.newest() }

// Of returns the newest map of something that embeds a Holder, such as a
// *librados.Client.
func Of(holder interface{ heldMap() *Map }) *Map { return holder.heldMap() }
