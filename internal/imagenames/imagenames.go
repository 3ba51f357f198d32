// Package imagenames has those names of a block image's objects that others than
// rbd go by: OSDs to count an image's ops, and clients to name it in a report.
package imagenames

import (
	"crypto/rand"
	"encoding/hex"
	"strings"
)

const (
	// Directory is the object whose omap has each image's entry under ByID and its id.
	Directory = "directory"
	// ByID starts the key of an entry.
	ByID = "i/"

	// IDPattern is a regular expression for an image's id.
	IDPattern = `[0-9a-f]{20}`

	idLength = 20
	data     = "data."
)

// NewID returns a random id.
func NewID() string {
	var b [idLength / 2]byte
	_, _ = rand.Read(b[:]) // It never fails.
	return hex.EncodeToString(b[:])
}

// DataPrefix starts the names of an image's data objects. Their numbers follow.
func DataPrefix(id string) string { return data + id + "." }

// OwnerOfData returns the id in the name of a data object.
func OwnerOfData(name string) (id string, ok bool) {
	rest, ok := strings.CutPrefix(name, data)
	if !ok || len(rest) <= idLength || rest[idLength] != '.' {
		return "", false
	}
	return rest[:idLength], true
}
