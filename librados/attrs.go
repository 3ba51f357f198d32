package librados

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/shoal-storage/shoal/rados"
)

// GetXattr returns one xattr of an object, or ErrNoXattr.
func (p *Pool) GetXattr(ctx context.Context, name, xattr string, opts ...ReadOption) (value []byte, err error) {
	_, err = p.query(ctx, "get xattr of", name, append(slices.Clip(opts), ReadXattr(&value, xattr))...)
	if err == nil && value == nil {
		err = p.fail("get xattr "+printable(xattr)+" of", name, ErrNoXattr)
	}
	return value, err
}

// Xattrs returns all xattrs of an object.
func (p *Pool) Xattrs(ctx context.Context, name string, opts ...ReadOption) (xattrs map[string][]byte, err error) {
	_, err = p.query(ctx, "list xattrs of", name, append(slices.Clip(opts), ReadXattrs(&xattrs))...)
	return xattrs, err
}

// SetXattr sets one xattr, and creates an absent object.
func (p *Pool) SetXattr(ctx context.Context, name, xattr string, value []byte, opts ...WriteOption) error {
	return p.change(ctx, "set xattr of", name, SetXattr(xattr, value), opts)
}

// RemoveXattr drops an xattr, if the object has it. An absent object gives
// fs.ErrNotExist.
func (p *Pool) RemoveXattr(ctx context.Context, name, xattr string, opts ...WriteOption) error {
	w := newWrite()
	defer w.recycle()
	RemoveXattr(xattr).addToWrite(w)
	return p.fail("remove xattr of", name, p.writeExisting(ctx, name, w, opts))
}

// GetOmap returns the values of those of the keys that are in an object's omap.
func (p *Pool) GetOmap(ctx context.Context, name string, keys []string, opts ...ReadOption) (values map[string][]byte, err error) {
	_, err = p.query(ctx, "get omap of", name, append(slices.Clip(opts), ReadOmapKeys(&values, keys...))...)
	return values, err
}

// SetOmap sets keys in an object's omap, atomically, and creates an absent object.
func (p *Pool) SetOmap(ctx context.Context, name string, values map[string][]byte, opts ...WriteOption) error {
	w := newWrite()
	defer w.recycle()
	if len(values) == 0 {
		Create().addToWrite(w)
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		SetOmap(key, values[key]).addToWrite(w)
	}
	w.add(opts)
	_, err := p.write(ctx, name, w)
	return p.fail("set omap of", name, err)
}

// RemoveOmap drops those of the keys that are in an object's omap, atomically.
// An absent object gives fs.ErrNotExist.
func (p *Pool) RemoveOmap(ctx context.Context, name string, keys []string, opts ...WriteOption) error {
	w := newWrite()
	defer w.recycle()
	for _, key := range keys {
		RemoveOmap(key).addToWrite(w)
	}
	return p.fail("remove from omap of", name, p.writeExisting(ctx, name, w, opts))
}

// writeExisting runs w with opts, but does not create the object.
func (p *Pool) writeExisting(ctx context.Context, name string, w *write, opts []WriteOption) error {
	w.add(opts)
	IfExists().addToWrite(w)
	_, err := p.write(ctx, name, w)
	if failed, ok := errors.AsType[*GuardError](err); ok && failed.Index == len(w.guards)-1 {
		return rados.NoObject
	}
	return err
}
