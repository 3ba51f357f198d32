package backup

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"iter"
	"regexp"
	"strconv"
	"time"
)

const (
	// A piece is one plain upload, so no limit on parts applies, and none is ever left half made.
	pieceSize = 8 << 20
	// inFlight is how many pieces one transfer moves at once.
	inFlight = 4
)

// A piece's key ends in its checksum. So a manifest's size does not depend on the image's, and the
// pieces of a link are a plain diff when they are joined.
var pieceKey = regexp.MustCompile(`^` + pieces + `(` + imageIDPattern + `)/(` + idPattern + `)/(\d{10})\.(` + sumPattern + `)$`)

// ref names a backup, or the link that it wrote.
type ref struct{ image, id string }

func (r ref) folder() string { return pieces + r.image + "/" + r.id + "/" }

func (r ref) piece(index int64, sum string) string {
	return fmt.Sprintf("%s%010d.%s", r.folder(), index, sum)
}

type piece struct {
	ref
	key      string
	index    int64
	sum      string
	size     int64
	modified time.Time
}

func parsePiece(o object) (piece, bool) {
	m := pieceKey.FindStringSubmatch(o.key)
	if m == nil {
		return piece{}, false
	}
	index, err := strconv.ParseInt(m[3], 10, 64)
	return piece{ref{m[1], m[2]}, o.key, index, m[4], o.size, o.modified}, err == nil
}

// pieces passes over whatever else is in the folder: that is somebody else's.
func (s *Store) pieces(ctx context.Context, folder string) iter.Seq2[piece, error] {
	return func(yield func(piece, error) bool) {
		for o, err := range s.list(ctx, folder) {
			if p, ok := parsePiece(o); (ok || err != nil) && !yield(p, err) {
				return
			}
		}
	}
}

// tally makes a Link of pieces that are added in order.
type tally struct {
	link Link
	sums hash.Hash
}

func newTally(id string) *tally { return &tally{Link{ID: id}, sha256.New()} }

func (t *tally) add(sum string, size int64) {
	raw, _ := hex.DecodeString(sum) // It is from sumOf, or has matched sumPattern.
	t.sums.Write(raw)
	t.link.Pieces++
	t.link.Bytes += size
}

func (t *tally) total() Link {
	t.link.SHA256 = hex.EncodeToString(t.sums.Sum(nil))
	return t.link
}

// piecesOf yields the pieces of a link. If it ends without an error, they had the number, the sizes
// and the names that the manifest vouches for.
func (s *Store) piecesOf(ctx context.Context, image string, l Link) iter.Seq2[piece, error] {
	return func(yield func(piece, error) bool) {
		at, seen := ref{image, l.ID}, newTally(l.ID)
		absent := func() error { return s.missing(at.piece(seen.link.Pieces, "*")) }
		for p, err := range s.pieces(ctx, at.folder()) {
			want := min(int64(s.pieceSize), l.Bytes-seen.link.Bytes)
			switch {
			case err != nil:
			case p.index < seen.link.Pieces || seen.link.Pieces == l.Pieces:
				err = s.damage(p.key, "is one piece too many")
			case p.index > seen.link.Pieces:
				err = absent()
			case p.size != want:
				err = s.damage(p.key, "has %d bytes, and should have %d", p.size, want)
			}
			if !yield(p, err) || err != nil {
				return
			}
			seen.add(p.sum, p.size)
		}
		if seen.link.Pieces < l.Pieces {
			yield(piece{}, absent())
		} else if seen.total() != l {
			yield(piece{}, s.damage(at.folder(), "has a piece that is not the one in the manifest"))
		}
	}
}

// checkPresent finds all that can be wrong with a backup, short of reading its data.
func (s *Store) checkPresent(ctx context.Context, m *Manifest) error {
	links := func(yield func(Link, error) bool) {
		for _, l := range m.Chain {
			if !yield(l, nil) {
				return
			}
		}
	}
	return each(ctx, links, func(ctx context.Context, l Link) error {
		for _, err := range s.piecesOf(ctx, m.Image.ID, l) {
			if err != nil {
				return err
			}
		}
		return nil
	})
}
