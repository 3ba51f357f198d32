// Package backup keeps snapshots of images in an S3 store, and makes images of them again.
//
// A backup is a manifest that lists links: diffs, of which the first has all of the image's data.
// It adds one link to those of its base. A link belongs to every manifest that lists it, so
// any backup can be removed, and a link goes with the last of them.
//
// The store needs no conditional writes, only that reads and listings show what has been written.
package backup

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/shoal-storage/shoal/internal/formats"
	"github.com/shoal-storage/shoal/internal/imagenames"
	"github.com/shoal-storage/shoal/rbd"
)

const (
	// maxChain bounds the links of a backup, and with that a manifest's size and a restore's passes.
	maxChain    = 256
	maxManifest = 1 << 20

	idPattern      = `\d{8}-\d{6}-[0-9a-f]{8}`
	imageIDPattern = imagenames.IDPattern
	sumPattern     = `[0-9a-f]{64}`
)

var (
	isID      = regexp.MustCompile(`^` + idPattern + `$`).MatchString
	isImageID = regexp.MustCompile(`^` + imageIDPattern + `$`).MatchString
	isSum     = regexp.MustCompile(`^` + sumPattern + `$`).MatchString
)

func newID(now time.Time) string {
	var b [4]byte
	_, _ = rand.Read(b[:]) // It never fails.
	return fmt.Sprintf("%s-%x", now.UTC().Format("20060102-150405"), b)
}

// Manifest describes a backup.
type Manifest struct {
	ID       string    `json:"id"`
	Started  time.Time `json:"started"`
	Image    Image     `json:"image"`
	Snapshot Snapshot  `json:"snapshot"`
	// Chain is in the order of applying. Its last link has the backup's ID.
	Chain []Link `json:"chain"`
}

// Image says what was backed up. The IDs identify it; the names are those that it had then.
type Image struct {
	Cluster   string `json:"cluster"`
	ID        string `json:"id"`
	Pool      string `json:"pool"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// Snapshot is the snapshot that a backup holds.
type Snapshot struct {
	ID      uint64    `json:"id"`
	Name    string    `json:"name"`
	Size    int64     `json:"size"`
	Created time.Time `json:"created"`
	Own     bool      `json:"own,omitempty"` // It was made for a backup to this store.
}

// is compares the time too, since a cluster that was copied or rolled back gives out IDs again.
func (s Snapshot) is(live rbd.Snapshot) bool { return s.ID == live.ID && s.Created.Equal(live.Created) }

// Link is a diff, stored in pieces.
type Link struct {
	ID     string `json:"id"` // Of the backup that wrote it.
	Bytes  int64  `json:"bytes"`
	Pieces int64  `json:"pieces"`
	SHA256 string `json:"sha256"` // Of the pieces' SHA-256 sums, in order.
}

// Added is the link that the backup wrote.
func (m *Manifest) Added() Link { return m.Chain[len(m.Chain)-1] }

// Base is the ID of the backup that this one started from, which may have been removed. A full one has none.
func (m *Manifest) Base() string {
	if len(m.Chain) == 1 {
		return ""
	}
	return m.Chain[len(m.Chain)-2].ID
}

// Bytes is how much a restore reads.
func (m *Manifest) Bytes() (n int64) {
	for _, l := range m.Chain {
		n += l.Bytes
	}
	return n
}

// byAge orders backups of one image by their content, which no host's clock can upset.
func byAge(a, b *Manifest) int {
	return cmp.Or(cmp.Compare(a.Snapshot.ID, b.Snapshot.ID), a.Started.Compare(b.Started), cmp.Compare(a.ID, b.ID))
}

type envelope struct {
	Format int             `json:"format"`
	SHA256 string          `json:"sha256"` // Of Backup, as it is written.
	Backup json.RawMessage `json:"backup"`
}

func sumOf(b []byte) string {
	sum := sha256.Sum256(b)
	return hex.EncodeToString(sum[:])
}

func (m *Manifest) encode() ([]byte, error) {
	body, err := json.Marshal(m)
	if err != nil {
		return nil, err
	}
	return json.Marshal(envelope{formats.ImageBackup, sumOf(body), body})
}

func decodeManifest(text []byte) (*Manifest, error) {
	var e envelope
	switch err := json.Unmarshal(text, &e); {
	case err != nil && e.Format <= formats.ImageBackup: // A later format's other fields may not fit these.
		return nil, errors.New("is truncated, or not a manifest")
	case e.Format != formats.ImageBackup:
		return nil, fmt.Errorf("has format %d, and this program knows only format %d", e.Format, formats.ImageBackup)
	case sumOf(e.Backup) != e.SHA256:
		return nil, errors.New("fails its checksum")
	}
	m := new(Manifest)
	if json.Unmarshal(e.Backup, m) != nil || !m.sound() {
		return nil, errors.New("is not a well-formed manifest")
	}
	return m, nil
}

func (m *Manifest) sound() bool {
	seen := make(map[string]bool)
	for _, l := range m.Chain {
		if !isID(l.ID) || seen[l.ID] || !isSum(l.SHA256) || l.Pieces < 0 || l.Pieces > l.Bytes || l.Bytes > 16*rbd.MaxSize {
			return false
		}
		seen[l.ID] = true
	}
	return len(m.Chain) > 0 && len(m.Chain) <= maxChain && m.Added().ID == m.ID &&
		isImageID(m.Image.ID) && m.Snapshot.Size >= 0 && m.Snapshot.Size <= rbd.MaxSize
}
