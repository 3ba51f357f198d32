// Package namespaces says which namespaces the library and the layers above it
// keep for themselves, and to which user's namespace each belongs.
package namespaces

import (
	"strings"

	"github.com/shoal-storage/shoal/rados"
)

// Some namespaces belong to another, and a grant of that one opens them too.
const (
	// Reserved starts the namespaces in which the library keeps its books, such as
	// the parts of striped objects. Users cannot name them.
	Reserved = "\x00"
	// Images holds the objects of block images.
	Images = ".rbd"
	// Buckets holds S3 buckets.
	Buckets = ".s3"
	// Files holds a file system.
	Files = ".fs"

	// MaxStored bounds a reserved namespace, which ends in a user's.
	MaxStored = rados.MaxNamespace + 16
)

// Annex names the namespace of some kind, which has no slash, that belongs to owner.
func Annex(kind, owner string) string {
	if owner == "" {
		return kind
	}
	return kind + "/" + owner
}

// CutAnnex reverses Annex.
func CutAnnex(namespace, kind string) (owner string, ok bool) {
	if namespace == kind {
		return "", true
	}
	if rest, ok := strings.CutPrefix(namespace, kind); ok && len(rest) > 1 && rest[0] == '/' {
		return rest[1:], true
	}
	return namespace, false
}

// Fits reports whether a namespace, reserved or not, is within its limit.
func Fits(namespace string) bool {
	return len(namespace) <= rados.MaxNamespace || len(namespace) <= MaxStored && strings.HasPrefix(namespace, Reserved)
}

// Place is one user's namespace with all that belongs to it, or a whole pool.
type Place struct {
	Pool      rados.PoolID
	Namespace string
	Whole     bool
}

// PlaceOf returns the place that holds the objects of a namespace.
func PlaceOf(pool rados.PoolID, namespace string) Place {
	if strings.HasPrefix(namespace, Reserved) {
		_, namespace, _ = strings.Cut(namespace, "/")
	}
	for _, kind := range [...]string{Images, Buckets, Files} {
		if owner, ok := CutAnnex(namespace, kind); ok {
			return Place{Pool: pool, Namespace: owner}
		}
	}
	return Place{Pool: pool, Namespace: namespace}
}

// Within reports whether p is all or part of outer.
func (p Place) Within(outer Place) bool { return p == outer || outer.Whole && p.Pool == outer.Pool }
