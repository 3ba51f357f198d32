package rbd

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/shoal-storage/shoal/librados"
)

// inspect starts a call that only reads an image's header.
func inspect(ctx context.Context, p *librados.Pool, name string, o options) (s store, e entry, h *header, err error) {
	if s, e, err = lookUp(ctx, p, name, o); err == nil {
		h, err = s.liveHeader(ctx, e.ID)
	}
	return s, e, h, err
}

// Stat describes an image, and lists its snapshots.
func Stat(ctx context.Context, p *librados.Pool, name string, opts ...Option) (info Info, err error) {
	s, e, h, err := inspect(ctx, p, name, gather(opts))
	if err == nil {
		info, err = s.describe(ctx, e, h)
	}
	return info, fail("describe", p, name, err)
}

// Stat is the function of that name. It describes the image even if a snapshot was opened.
func (img *Image) Stat(ctx context.Context, opts ...Option) (info Info, err error) {
	if err := checkUnheeded(opts); err != nil {
		return info, img.fail("describe", err)
	}
	ctx, cancel := img.bind(ctx)
	defer cancel()
	e, err := img.meta.entry(ctx, byID+img.id)
	var h *header
	if err == nil {
		h, err = img.meta.liveHeader(ctx, img.id)
	}
	if err == nil {
		info, err = img.meta.describe(ctx, e, h)
	}
	return info, img.fail("describe", err)
}

func (s store) describe(ctx context.Context, e entry, h *header) (Info, error) {
	info := Info{Name: e.Name, ID: e.ID, Size: h.head().Size, Created: time.Unix(0, h.Created), Limits: h.Limits, Pending: h.pending()}
	for _, snap := range h.snapshots {
		info.Snapshots = append(info.Snapshots, Snapshot{ID: uint64(snap.ID), Name: snap.Name, Size: snap.Size, Created: time.Unix(0, snap.Created)})
	}
	if h.owner != nil {
		info.Owner = new(h.owner.holder())
	}
	if h.Overlap > 0 {
		info.Parent = &Parent{Namespace: h.Parent.Namespace, Overlap: h.Overlap}
		// A clone whose parent went with its pool can still be described.
		err := s.nameParent(ctx, *h.Parent, info.Parent)
		if err != nil && !vanished(err) {
			return Info{}, err
		}
		info.Parent.Pool = s.poolOf(*h.Parent)
		info.Parent.Gone = errors.Is(err, librados.ErrNoPool)
	}
	return info, nil
}

func (s store) nameParent(ctx context.Context, up link, parent *Parent) error {
	far, err := s.follow(ctx, up)
	if err != nil {
		return err
	}
	e, err := far.entry(ctx, byID+up.Image)
	if err != nil {
		return err
	}
	h, err := far.header(ctx, up.Image)
	if err != nil {
		return err
	}
	snap, _ := h.numbered(up.Snap)
	parent.Image, parent.Snapshot = e.Name, snap.Name
	return nil
}

// Status asks those who have an image open to answer, and waits a second or two for them.
func Status(ctx context.Context, p *librados.Pool, name string, opts ...Option) (Use, error) {
	use, err := status(ctx, p, name, gather(opts))
	return use, fail("ask the users of", p, name, err)
}

func status(ctx context.Context, p *librados.Pool, name string, o options) (use Use, err error) {
	s, e, h, err := inspect(ctx, p, name, o)
	if err != nil {
		return use, err
	}
	if h.owner != nil {
		answer, err := s.ask(ctx, h.owner, request{Op: opPing}, 2*answerTime)
		if err != nil {
			return Use{}, err
		}
		use.Owner, use.Alive = new(h.owner.holder()), answer != nil
	}
	responses, err := s.pool.Notify(ctx, headerName(e.ID), nil, librados.NotifyTimeout(2*answerTime))
	for _, r := range responses {
		if !r.Silent {
			use.Readers++
		}
	}
	return use, err
}

const maxMetadataValue = 64 << 10

// Metadata returns the keys and values that users have attached to an image.
// Snapshots and rollbacks leave them alone.
func Metadata(ctx context.Context, p *librados.Pool, name string, opts ...Option) (map[string]string, error) {
	const op = "read the metadata of"
	s, e, _, err := inspect(ctx, p, name, gather(opts))
	if err != nil {
		return nil, fail(op, p, name, err)
	}
	all := make(map[string]string)
	for stored, err := range s.entries(ctx, headerName(e.ID), metadataKeys, past(metadataKeys)) {
		if err != nil {
			return nil, fail(op, p, name, asNoImage(err))
		}
		all[stored.Key[len(metadataKeys):]] = string(stored.Value)
	}
	return all, nil
}

// SetMetadata sets a key, of 1 to 255 bytes, to a value of up to 64 KiB.
func SetMetadata(ctx context.Context, p *librados.Pool, name, key, value string, opts ...Option) error {
	err := errorf(librados.ErrTooLarge, "the value has %d bytes; the limit is 64 KiB", len(value))
	if len(value) <= maxMetadataValue {
		err = changeMetadata(ctx, p, name, key, gather(opts), librados.SetOmap(metadataKeys+key, []byte(value)))
	}
	return fail("set metadata of", p, name, err)
}

// RemoveMetadata drops a key, if it is there.
func RemoveMetadata(ctx context.Context, p *librados.Pool, name, key string, opts ...Option) error {
	return fail("remove metadata of", p, name, changeMetadata(ctx, p, name, key, gather(opts), librados.RemoveOmap(metadataKeys+key)))
}

func changeMetadata(ctx context.Context, p *librados.Pool, name, key string, o options, effect librados.Effect) error {
	if key == "" || len(key) > maxName {
		return errorf(fs.ErrInvalid, "the key has %d bytes; it needs 1 to %d", len(key), maxName)
	}
	s, e, _, err := inspect(ctx, p, name, o)
	if err != nil {
		return err
	}
	return asNoImage(s.do(ctx, headerName(e.ID), librados.IfExists(), effect))
}

func (img *Image) copyMetadata(ctx context.Context, from store, id string) error {
	for stored, err := range from.entries(ctx, headerName(id), metadataKeys, past(metadataKeys)) {
		if err == nil {
			err = img.meta.do(ctx, headerName(img.id), librados.IfExists(), librados.SetOmap(stored.Key, stored.Value))
		}
		if err != nil {
			return asNoImage(err)
		}
	}
	return nil
}
