// Package librados is the client of a Shoal cluster.
//
// Connect gives a Client, and the Client a Pool, which holds objects. An object
// has a name, up to 128 MiB of data, xattrs, and a sorted key-value map, its
// omap. Pool.Do changes any of these atomically under guards, and Pool.Read
// reads them from one moment. Pool.PutFrom and Pool.Open stream objects of any
// size. Pools also have snapshots (Pool.CreateSnapshot), notices between clients
// (Pool.Watch) and expiring locks (Pool.Lock).
//
// Every call blocks, and is safe for concurrent use: for throughput, make many
// at once. The client computes where each object is, follows the cluster's
// changes, and resends as needed, so a call waits out a failure until its
// context ends. The error then says what it was waiting for. No call keeps or
// touches a caller's buffer after it has returned.
//
// A write that returns nil is durable, and was applied once. A write that
// returns an error was not applied and never will be, unless the error matches
// ErrOutcomeUnknown. Calls on one object are linearizable; there are no
// transactions across objects.
//
// Package embedded runs a whole cluster inside a program or a test.
package librados
