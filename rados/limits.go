package rados

import "github.com/shoal-storage/shoal/placement"

// The stated limits. Clients check them first, and OSDs again.
const (
	MaxName       = 2048      // Bytes in an object's name.
	MaxNamespace  = 255       // Bytes in a namespace's name.
	MaxObject     = 128 << 20 // Bytes in a plain object, and of data in one op.
	MaxAttrChange = 4 << 20   // Bytes of xattr and omap keys and values in one op.
	MaxXattrName  = 255       // Bytes in an xattr's name.
	MaxXattrValue = 64 << 10  // Bytes in an xattr's value.
	MaxOmapKey    = 4 << 10   // Bytes in an omap key.
	MaxOmapValue  = 1 << 20   // Bytes in an omap value.
	MaxSteps      = 65536     // Guards, effects and reads in one op; each key counts as one.
)

// The limits of a pool.
const (
	MaxPoolName = 128                 // Bytes in its name.
	MaxPoolSize = placement.MaxCopies // Copies or shards.
)

// The limits of keys.
const (
	MaxKeys    = 4096
	MaxGrants  = 64 // Of one key.
	MaxKeyName = 64 // Bytes.
)

// MaxSnapshots bounds the snapshots of a cluster, all of which the map lists.
const MaxSnapshots = 100_000
