package rbd

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"

	"github.com/shoal-storage/shoal/internal/formats"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

var format = strconv.Itoa(formats.Image)

// The header object has three xattrs, and three ranges of omap keys. Only the owner
// changes the state and the snapshots; anyone may change children and metadata.
const (
	formatAttr = "format"
	stateAttr  = "state"
	ownerAttr  = "owner"

	childKeys    = "c/"
	metadataKeys = "m/"
	snapshotKeys = "s/"

	// maxSnapshots of the longest name fit in one page of omap, so one read gives a whole header.
	maxSnapshots = 8192
)

func headerName(id string) string { return "header." + id }

func snapshotKey(id rados.SnapID) string { return fmt.Sprintf("%s%016x", snapshotKeys, uint64(id)) }

func childrenOf(id rados.SnapID) string { return fmt.Sprintf("%s%016x/", childKeys, uint64(id)) }

// state is the truth about an image, and says what is under way.
type state struct {
	Size    int64
	Created int64 // Unix nanoseconds.
	Limits  Limits

	// Parent outlives an Overlap of zero until the parent has forgotten this child.
	Parent *link `msgpack:",omitempty"`
	// Overlap is how much of the parent shows where an object is absent, in the head
	// and in every snapshot alike. It never grows, and exceeds none of their sizes.
	Overlap int64 `msgpack:",omitempty"`

	// Revert is the snapshot that the head must be rolled back to before anyone else uses it.
	Revert *snapshot `msgpack:",omitempty"`
	// Tentative says that the rollback has not begun: the owner may yet drop Revert.
	Tentative bool `msgpack:",omitempty"`
	// Trim says that there may be data past Size.
	Trim bool `msgpack:",omitempty"`
	// Stray says that the set may have snapshots that the header does not name.
	Stray    bool `msgpack:",omitempty"`
	Removing bool `msgpack:",omitempty"`
}

type snapshot struct {
	ID      rados.SnapID
	Name    string
	Size    int64
	Created int64  // Unix nanoseconds.
	Request string `msgpack:",omitempty"` // That made it, so that a repeat succeeds under any owner.
}

// header is never changed once others can see it.
type header struct {
	state
	snapshots []snapshot // By ID.
	owner     *owner
	ownerRaw  []byte
}

func (s store) header(ctx context.Context, id string) (*header, error) {
	var attrs map[string][]byte
	var page librados.Page
	_, err := s.read(ctx, headerName(id), librados.ReadXattrs(&attrs), librados.ReadOmapRange(&page, snapshotKeys, past(snapshotKeys), 0))
	if err != nil {
		return nil, asNoImage(err)
	}
	return decodeHeader(attrs, page)
}

func decodeHeader(attrs map[string][]byte, page librados.Page) (_ *header, err error) {
	if got := string(attrs[formatAttr]); got != format {
		return nil, errorf(errors.ErrUnsupported, "the image has format %.20q, and this program knows only format %s; upgrade it", got, format)
	}
	h := &header{ownerRaw: attrs[ownerAttr], snapshots: make([]snapshot, len(page.Entries))}
	if h.state, err = decode[state](attrs[stateAttr]); err != nil {
		return nil, err
	}
	if h.ownerRaw != nil {
		o, err := decode[owner](h.ownerRaw)
		if err != nil {
			return nil, err
		}
		h.owner = &o
	}
	sound := !page.More && h.holds(h.Size) && (h.Overlap == 0 || h.Parent != nil) && (h.Revert == nil || h.holds(h.Revert.Size))
	for i, e := range page.Entries {
		if h.snapshots[i], err = decode[snapshot](e.Value); err != nil {
			return nil, err
		}
		sound = sound && h.holds(h.snapshots[i].Size)
	}
	if !sound {
		return nil, errorf(librados.ErrCorrupt, "the image's header contradicts itself")
	}
	return h, nil
}

func (h *header) holds(size int64) bool {
	return 0 <= h.Overlap && h.Overlap <= size && size <= MaxSize
}

// liveHeader is header for an image that is not being removed.
func (s store) liveHeader(ctx context.Context, id string) (*header, error) {
	h, err := s.header(ctx, id)
	if err == nil && h.Removing {
		return nil, errRemoving
	}
	return h, err
}

func asNoImage(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return ErrNoImage
	}
	return err
}

func (h *header) named(name string) (snapshot, error) {
	if i := slices.IndexFunc(h.snapshots, func(s snapshot) bool { return s.Name == name }); i >= 0 {
		return h.snapshots[i], nil
	}
	return snapshot{}, errorf(ErrNoSnapshot, "no such snapshot: %s", printable(name))
}

func (h *header) numbered(id rados.SnapID) (snapshot, bool) {
	if i := slices.IndexFunc(h.snapshots, func(s snapshot) bool { return s.ID == id }); i >= 0 {
		return h.snapshots[i], true
	}
	return snapshot{}, false
}

// head is the version that stands for the image to all but its owner. Its ID is
// zero unless the head itself is half-way through something.
func (h *header) head() snapshot {
	if h.Revert != nil {
		return *h.Revert
	}
	return snapshot{Size: h.Size}
}

// hasPast reports whether the set may have a snapshot that matters.
func (h *header) hasPast() bool { return len(h.snapshots) > 0 || h.Revert != nil || h.Stray }

func (h *header) pending() string {
	switch {
	case h.Tentative:
		return "import"
	case h.Revert != nil:
		return "rollback"
	case h.Trim:
		return "shrink"
	case h.Parent != nil && h.Overlap == 0:
		return "flatten"
	case h.Stray:
		return "snapshot"
	}
	return ""
}

// commit stores what change makes of the header, with further steps, as the owner.
// It waits for a definite answer, so that memory never disagrees with the cluster.
// The caller has the turn.
func (img *Image) commit(change func(*header), steps ...librados.WriteOption) error {
	h := *img.view.Load().header
	change(&h)
	all := []librados.WriteOption{librados.IfXattr(ownerAttr, img.self), librados.SetXattr(stateAttr, encode(h.state)), librados.UseReserve()}
	err := img.meta.insist(img.life, headerName(img.id), append(all, steps...)...)
	if guard, ok := errors.AsType[*librados.GuardError](err); ok && guard.Index == 0 {
		img.end(ErrNotOwner)
	}
	if err != nil {
		return img.explain(err)
	}
	img.viewMu.Lock()
	defer img.viewMu.Unlock()
	return img.install(&h, false)
}
