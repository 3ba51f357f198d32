package catalog

import (
	"io"
	"slices"
	"time"
)

// S3's limits.
const (
	MaxKey      = 1024
	MaxBody     = 5 << 30 // Of one Put, and of one part.
	MaxObject   = 5 << 40
	MinPart     = 5 << 20
	MaxParts    = 10_000
	MaxGrants   = 100
	MaxListPage = 1000
)

// Permission is a set of things that a key may do with a bucket.
type Permission uint8

// The permissions, whose values are stored.
const (
	Read Permission = 1 << iota
	Write
	ReadACL
	WriteACL
	FullControl = Read | Write | ReadACL | WriteACL
)

// Grant shares a bucket with an access key.
type Grant struct {
	Key        string // Its ID.
	Permission Permission
}

// Access says who may use a bucket.
type Access struct {
	Owner  string // An access key's ID.
	Public bool   // Anyone has Read.
	Grants []Grant
}

// Allows reports whether a key has all of p. The empty key is an anonymous caller.
func (a Access) Allows(key string, p Permission) bool {
	var has Permission
	if a.Public {
		has = Read
	}
	if key != "" && key == a.Owner {
		has = FullControl
	}
	for _, g := range a.Grants {
		if key != "" && g.Key == key {
			has |= g.Permission
		}
	}
	return has&p == p
}

func (a Access) clone() Access {
	a.Grants = slices.Clone(a.Grants)
	return a
}

// BucketInfo describes a bucket.
type BucketInfo struct {
	Name    string
	Created time.Time
	Access  Access
}

// Checksum is kept as the caller words it. The zero value is none.
type Checksum struct{ Algorithm, Type, Value string }

// Summary is what a listing shows of an object.
type Summary struct {
	Key      string
	Size     int64
	ETag     string // Without quotes.
	Modified time.Time
	Checksum Checksum
}

// Field is a header or a tag.
type Field struct{ Name, Value string }

// Attrs are kept with an object, in the order given.
type Attrs struct {
	Headers []Field // Content headers and user metadata.
	Tags    []Field
}

// Digest is what a Body has summed.
type Digest struct {
	MD5      [16]byte
	Checksum Checksum
}

// Body is the data of an object or a part. It is not read before the caller is known
// to be allowed, and never after the call has returned.
type Body interface {
	io.Reader
	Size() int64
	// Finish is called once Size bytes have been read. If it fails, nothing is stored.
	Finish() (Digest, error)
}

// A Condition judges the object that a write would replace, which is nil if there is
// none. The write happens only if the Condition returns nil, and the object is still
// the same. It may be called several times. A nil Condition always holds.
type Condition func(current *Summary) error

// Upload describes a multipart upload that is in progress.
type Upload struct {
	Key       string
	ID        string
	Initiator string // An access key's ID.
	Started   time.Time
	Attrs     Attrs
	Checksum  Checksum // The algorithm and type that were asked for, without a value.
}

// Part describes a part of an upload.
type Part struct {
	Number   int
	Size     int64
	ETag     string // Without quotes.
	Modified time.Time
	Checksum Checksum
}

// ObjectPart describes a part of a completed upload. They count from 1, without gaps.
type ObjectPart struct {
	Offset, Size int64
	Checksum     string // The value, by the object's algorithm.
}
