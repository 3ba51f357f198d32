package catalog

import (
	"errors"
	"fmt"
)

// Errors to test for with errors.Is. Those of a Body and a Condition come back as they
// were given, and librados.ErrNoSpace tells of a full pool.
var (
	ErrNoBucket      = errors.New("no such bucket")
	ErrBucketExists  = errors.New("the bucket's name is taken")
	ErrBucketOwned   = errors.New("the key already has a bucket of that name")
	ErrBucketName    = errors.New("a bucket's name has 3 to 63 lower-case letters, digits, dots and hyphens, begins and ends with a letter or digit, and is not an IP address")
	ErrNotEmpty      = errors.New("the bucket is not empty")
	ErrDenied        = errors.New("access denied")
	ErrTooManyGrants = fmt.Errorf("a bucket can be shared with at most %d keys", MaxGrants)

	ErrNoObject      = errors.New("no such object")
	ErrKeyTooLong    = fmt.Errorf("a key has at most %d bytes", MaxKey)
	ErrBadKey        = errors.New("a key is UTF-8 text that is not empty and has no zero byte")
	ErrTooLarge      = errors.New("one request carries at most 5 GiB, and an object has at most 5 TiB")
	ErrAttrsTooLarge = errors.New("an object's headers and tags have at most 32 KiB")
	// ErrChanged ends a read whose object was replaced or removed, and then collected.
	ErrChanged = errors.New("the object was replaced or removed while it was being read")

	ErrNoUpload     = errors.New("no such upload")
	ErrPartNumber   = fmt.Errorf("a part's number is between 1 and %d", MaxParts)
	ErrPartOrder    = errors.New("an upload is completed with one or more parts, in ascending order")
	ErrBadPart      = errors.New("the part was not uploaded, or has another ETag")
	ErrPartTooSmall = errors.New("every part but the last has at least 5 MiB")

	// ErrUnavailable means that the cluster did not answer in time. A write may have
	// happened all the same. The call can be repeated.
	ErrUnavailable = errors.New("the cluster is unavailable")
	// ErrBusy means that too many others wanted memory, or the same key. Nothing was changed.
	ErrBusy = errors.New("too many requests at once")
)

var (
	// errStale means that a shard is not at the generation of the record that was used.
	errStale = errors.New("the bucket has changed")
	// errRaced means that what an op was planned on has changed, so it is planned again.
	errRaced = errors.New("another write came first")
	// errDisplaced is errRaced for the entry that a write replaces.
	errDisplaced = errors.New("the entry has changed")
	errCondemned = fmt.Errorf("%w: the gateway was silent for so long that its write was cleared away", ErrUnavailable)
)

func damaged(what string, err error) error {
	return fmt.Errorf("the stored %s is damaged: %w", what, err)
}
