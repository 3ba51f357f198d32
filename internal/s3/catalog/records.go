package catalog

import (
	"encoding/hex"
	"math/rand/v2"
	"time"

	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/rados"
)

// The values in a shard's omap. docs/formats.md has their layout.

const (
	maxAttrs = 32 << 10
	maxText  = 256 // Of an ETag, an access key's ID, and the words of a checksum.

	// maxPieceSize bounds the buffer that a stored blob can ask for.
	maxPieceSize = 16 << 20
)

func decode[T any](what string, b []byte, read func(*codec.Reader) T) (T, error) {
	r := codec.NewReader(b)
	v := read(&r)
	if err := r.End(); err != nil {
		return v, damaged(what, err)
	}
	return v, nil
}

func appendID(b []byte, i id) []byte { return codec.Bytes(b, i[:]) }

func readID(r *codec.Reader) (i id) {
	if copy(i[:], r.View(len(i))) != len(i) {
		r.Fail()
	}
	return i
}

func appendTime(b []byte, t time.Time) []byte { return codec.Fixed(b, t.UnixNano()) }

func readTime(r *codec.Reader) time.Time { return time.Unix(0, int64(r.Fixed())).UTC() }

// now is as precise as S3's XML, so that a listing shows what a write answered.
func now() time.Time { return time.Now().UTC().Truncate(time.Millisecond) }

func (c Checksum) appendTo(b []byte) []byte {
	return codec.Bytes(codec.Bytes(codec.Bytes(b, c.Algorithm), c.Type), c.Value)
}

func readChecksum(r *codec.Reader) Checksum {
	return Checksum{r.String(maxText), r.String(maxText), r.String(maxText)}
}

// encode starts with a random stamp, so that a guard on the value sees every change
// of the entry.
func (s *Summary) encode() []byte {
	b := codec.Uint(codec.Fixed(make([]byte, 0, 128), rand.Uint64()), s.Size)
	return s.Checksum.appendTo(appendTime(codec.Bytes(b, s.ETag), s.Modified))
}

func decodeSummary(key string, b []byte) (Summary, error) {
	return decode("entry", b, func(r *codec.Reader) Summary {
		r.Fixed()
		return Summary{key, r.Int(), r.String(maxText), readTime(r), readChecksum(r)}
	})
}

func (a Attrs) check() error {
	size := 0
	for _, fields := range [][]Field{a.Headers, a.Tags} {
		for _, f := range fields {
			size += 2 + len(f.Name) + len(f.Value)
		}
	}
	if size > maxAttrs {
		return ErrAttrsTooLarge
	}
	return nil
}

func (a Attrs) appendTo(b []byte) []byte {
	for _, fields := range [][]Field{a.Headers, a.Tags} {
		b = codec.Uint(b, len(fields))
		for _, f := range fields {
			b = codec.Bytes(codec.Bytes(b, f.Name), f.Value)
		}
	}
	return b
}

func readAttrs(r *codec.Reader) Attrs {
	field := func(r *codec.Reader) Field { return Field{r.String(maxAttrs), r.String(maxAttrs)} }
	return Attrs{codec.ReadList(r, maxAttrs, 2, field), codec.ReadList(r, maxAttrs, 2, field)}
}

// detail is what an entry has beyond its summary.
type detail struct {
	attrs Attrs
	data  []byte // Unless the entry has a locator.
}

func (d detail) encode() []byte {
	return codec.Bytes(d.attrs.appendTo(make([]byte, 0, 128+len(d.data))), d.data)
}

func readDetail(r *codec.Reader) detail { return detail{readAttrs(r), r.View(rados.MaxOmapValue)} }

// blob is immutable data, in objects of pieceSize each.
type blob struct {
	id              id
	size, pieceSize int64
}

func (b blob) pieces() int64 { return (b.size + b.pieceSize - 1) / b.pieceSize }

func (b blob) appendTo(to []byte) []byte {
	return codec.Uint(codec.Uint(appendID(to, b.id), b.size), b.pieceSize)
}

func readBlob(r *codec.Reader) blob {
	b := blob{readID(r), int64(r.UpTo(MaxBody)), int64(r.UpTo(maxPieceSize))}
	if b.pieceSize == 0 {
		r.Fail()
	}
	return b
}

// locator leads to data: one blob, or else the manifest or parts of the upload with
// the blob's id. It is small, so that deleting any object fits a full disk's reserve.
// It is also the value of a piece of garbage.
type locator struct {
	blob   blob
	upload bool
}

func uploadLocator(upload id) locator { return locator{blob{id: upload}, true} }

func (l locator) encode() []byte {
	if l.upload {
		return appendID(codec.Bool(nil, true), l.blob.id)
	}
	return l.blob.appendTo(codec.Bool(nil, false))
}

func readLocator(r *codec.Reader) locator {
	if r.Bool() {
		return uploadLocator(readID(r))
	}
	return locator{blob: readBlob(r)}
}

// segment is a part of a completed upload.
type segment struct {
	blob     blob
	checksum string
}

func encodeManifest(segments []segment) []byte {
	b := codec.Uint(nil, len(segments))
	for _, s := range segments {
		b = codec.Bytes(s.blob.appendTo(b), s.checksum)
	}
	return b
}

func readManifest(r *codec.Reader) []segment {
	return codec.ReadList(r, MaxParts, len(id{}), func(r *codec.Reader) segment { return segment{readBlob(r), r.String(maxText)} })
}

func (u *Upload) encode() []byte {
	return u.Checksum.appendTo(u.Attrs.appendTo(appendTime(codec.Bytes(nil, u.Initiator), u.Started)))
}

func decodeUpload(key string, upload id, b []byte) (Upload, error) {
	return decode("upload", b, func(r *codec.Reader) Upload {
		return Upload{key, upload.String(), r.String(maxText), readTime(r), readAttrs(r), readChecksum(r)}
	})
}

// activity stands for the whole state of an upload: it never has the same value twice.
type activity struct {
	key  string
	last time.Time
}

func (a activity) encode() []byte {
	return appendTime(codec.Bytes(codec.Fixed(nil, rand.Uint64()), a.key), a.last)
}

func readActivity(r *codec.Reader) activity {
	r.Fixed()
	return activity{r.String(MaxKey), readTime(r)}
}

// part is a part of an upload in progress.
type part struct {
	number   int
	blob     blob
	digest   Digest
	modified time.Time
}

func (p part) encode() []byte {
	b := appendID(p.blob.appendTo(codec.Uint(nil, p.number)), p.digest.MD5)
	return appendTime(p.digest.Checksum.appendTo(b), p.modified)
}

func readPart(r *codec.Reader) part {
	return part{int(r.UpTo(MaxParts)), readBlob(r), Digest{readID(r), readChecksum(r)}, readTime(r)}
}

func (p part) describe() Part {
	return Part{p.number, p.blob.size, hex.EncodeToString(p.digest.MD5[:]), p.modified, p.digest.Checksum}
}

// intent says that a blob is being written, and by whom.
type intent struct {
	blob      blob
	writer    id
	session   rados.SessionID
	condemned bool // A sweep has begun to remove the blob.
}

func (i intent) encode() []byte {
	return codec.Bool(codec.Fixed(appendID(i.blob.appendTo(nil), i.writer), i.session), i.condemned)
}

func readIntent(r *codec.Reader) intent {
	return intent{readBlob(r), readID(r), rados.SessionID(r.Fixed()), r.Bool()}
}

// remnant stands for the shards of a bucket that a writer is creating, or with a zero
// session, of one that was deleted.
type remnant struct {
	bucket  id
	shards  int
	writer  id
	session rados.SessionID
}

func (r remnant) encode() []byte {
	return codec.Fixed(appendID(codec.Uint(appendID(nil, r.bucket), r.shards), r.writer), r.session)
}

func readRemnant(r *codec.Reader) remnant {
	return remnant{readID(r), int(r.UpTo(maxShards)), readID(r), rados.SessionID(r.Fixed())}
}
