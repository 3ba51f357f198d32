package monproto

import (
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

// SealCall is for OSDs.
const SealCall wire.Method[Seal, None] = "seal"

// Seal reports up to MaxBatch PGs that have stopped for a merge. Repeating it is harmless.
type Seal struct{ PGs []Sealed }

// Sealed says that a PG serves no more under a ballot, and that every member has
// durably applied its whole log.
type Sealed struct {
	PG     rados.PGID
	Ballot rados.Ballot
	Last   uint64
}
