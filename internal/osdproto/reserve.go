package osdproto

import (
	"strings"

	"github.com/shoal-storage/shoal/internal/namespaces"
)

// maxReserveText holds one intent, with the longest name.
const maxReserveText = 4 << 10

// UsesReserve reports whether o may use the space that a full disk keeps back.
// Removing a striped object first records an intent, so that must fit. Users'
// own small writes have to ask, or they would use the reserve up.
func (o *Op) UsesReserve() bool {
	if len(o.Data.B) > 0 || !o.Reserve && !strings.HasPrefix(o.Key.Namespace, namespaces.Reserved) {
		return false
	}
	text := 0
	for i := range o.Effects {
		text += len(o.Effects[i].Key) + len(o.Effects[i].Value)
	}
	return text <= maxReserveText
}
