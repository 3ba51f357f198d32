package catalog

import (
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"net/netip"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// directory is the object whose omap names the buckets.
const directory = "buckets"

// The ranges of the directory's omap.
const (
	bucketKeys  = "b/" // By name.
	remnantKeys = "x/" // By id: shards that belong to no bucket, yet or any more.
	writerKeys  = "w/" // By id: writers whose lock may exist.
)

// The ranges of a shard's omap.
const (
	summaryKeys  = "l/" // By key. All that a listing reads.
	detailKeys   = "d/" // By key: attrs, and the data of a tiny object.
	locatorKeys  = "p/" // By key: where the data of any other object is.
	manifestKeys = "m/" // By upload id: the parts of a completed upload.
	uploadKeys   = "u/" // By key, a zero byte and upload id.
	activityKeys = "a/" // By upload id. It changes with every part.
	partKeys     = "t/" // By upload id and number.
	intentKeys   = "i/" // By blob id.
	garbageKeys  = "g/" // By the time that it is due, and id.
	pinKeys      = "r/" // By id: until when a reader needs it.
)

// generationXattr holds the generation of the bucket's record that a shard obeys.
const generationXattr = "generation"

// id names a bucket, a blob or an upload. None is ever used twice.
type id [16]byte

func newID() (i id) {
	rand.Read(i[:])
	return i
}

// newUploadID starts with the time, since S3 lists a key's uploads in that order.
func newUploadID(now time.Time) id {
	i := newID()
	binary.BigEndian.PutUint64(i[:], uint64(now.UnixNano()))
	return i
}

func parseID(text string) (i id, ok bool) {
	b, err := hex.DecodeString(text)
	copy(i[:], b)
	return i, err == nil && i.String() == text
}

func (i id) String() string { return hex.EncodeToString(i[:]) }

func (i id) in(keys string) string { return keys + string(i[:]) }

func shardName(bucket id, n int) string { return "index." + bucket.String() + "." + strconv.Itoa(n) }

func pieceName(blob id, n int64) string {
	return "data." + blob.String() + "." + strconv.FormatInt(n, 10)
}

func uploadKey(key string, upload id) string { return upload.in(uploadKeys + key + "\x00") }

func partKey(upload id, number int) string {
	return upload.in(partKeys) + string(binary.BigEndian.AppendUint16(nil, uint16(number)))
}

func garbageKey(due int64, of id) string {
	return of.in(garbageKeys + string(binary.BigEndian.AppendUint64(nil, uint64(due))))
}

func parseGarbageKey(key string) (due int64, of id, ok bool) {
	rest := []byte(key[len(garbageKeys):])
	if len(rest) != 8+len(of) {
		return 0, of, false
	}
	return int64(binary.BigEndian.Uint64(rest)), id(rest[8:]), true
}

// past returns the least key above all that start with prefix, which starts with a range's letter.
func past(prefix string) string {
	b := []byte(prefix)
	for b[len(b)-1] == 0xff {
		b = b[:len(b)-1]
	}
	b[len(b)-1]++
	return string(b)
}

func checkKey(key string) error {
	switch {
	case len(key) > MaxKey:
		return ErrKeyTooLong
	case key == "" || !utf8.ValidString(key) || strings.Contains(key, "\x00"):
		return ErrBadKey
	}
	return nil
}

// validBucketName keeps to names that can be a host's.
func validBucketName(name string) bool {
	if len(name) < 3 || len(name) > 63 {
		return false
	}
	for label := range strings.SplitSeq(name, ".") {
		if label == "" || label[0] == '-' || label[len(label)-1] == '-' ||
			strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-") != "" {
			return false
		}
	}
	_, err := netip.ParseAddr(name)
	return err != nil
}
