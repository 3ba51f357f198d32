package librados

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"iter"
	"slices"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/rados"
)

// Rollback gives an object the data, xattrs and omap that it has in a snapshot of
// the Pool's set or of the whole pool, atomically. One that the snapshot lacks is
// removed. It takes guards, VersionTo and OnCopied.
//
// The differences pass through the client, and must fit the limits of one write.
// A striped object whose data was replaced is copied whole.
func (p *Pool) Rollback(ctx context.Context, name string, id rados.SnapID, opts ...WriteOption) error {
	var steps write
	steps.add(opts)
	r := rollback{now: p, then: p.at(id), name: name, opts: slices.Clip(opts), onCopied: steps.onCopied}
	err := p.checkWritable()
	switch {
	case err != nil:
	case id == 0:
		err = ErrNoSnapshot
	case len(steps.effects) > 0:
		err = invalid("Rollback takes no effects")
	default:
		err = r.run(ctx, true)
		// A write that depends on no earlier reading cannot be starved by other writers.
		if failed, ok := errors.AsType[*GuardError](err); ok && failed.Index >= len(steps.guards) {
			err = r.run(ctx, false)
		}
	}
	return p.fail("roll back", name, err)
}

// OnCopied has Rollback call f, on any goroutine, with the bytes that it has read
// so far of a striped object. Other calls ignore it.
func OnCopied(f func(bytes int64)) WriteOption { return onCopied(f) }

type onCopied func(int64)

func (f onCopied) addToWrite(w *write) { w.onCopied = f }

type countedReader struct {
	io.Reader
	bytes  int64
	report onCopied
}

func (r *countedReader) Read(b []byte) (int, error) {
	n, err := r.Reader.Read(b)
	if r.bytes += int64(n); r.report != nil {
		r.report(r.bytes)
	}
	return n, err
}

type rollback struct {
	now, then *Pool
	name      string
	opts      []WriteOption
	onCopied  onCopied
}

// maxPatches is the most changed extents that are restored one by one.
const maxPatches = 4096

// run restores only what differs, on condition that the object stays as it was
// read, or else everything.
func (r *rollback) run(ctx context.Context, differences bool) error {
	was, err := r.then.headOrAbsent(ctx, r.name)
	if err != nil {
		return err
	}
	if was.Version == 0 {
		return r.remove(ctx)
	}
	steps := r.opts
	var is head
	var changes Changes
	if differences {
		if is, err = r.now.headOrAbsent(ctx, r.name, ReadChanges(&changes, r.then.snap, 0, was.Size)); err != nil {
			return err
		}
		steps = append(steps, IfVersion(is.Version))
	}
	if is.Version == was.Version {
		return r.write(ctx, steps)
	}
	for _, space := range []object.Space{object.Xattrs, object.Omap} {
		if steps, err = r.restoreAttrs(ctx, steps, space, is.Version != 0); err != nil {
			return err
		}
	}
	switch {
	case was.Striped && is.layout == was.layout:
		return r.write(ctx, steps)
	case was.Striped:
		return r.stream(ctx, steps)
	case is.Version == 0 || is.Striped || len(changes.Extents) > maxPatches:
		steps, changes.Extents = append(steps, Replace(nil)), []Extent{{0, was.Size}}
	default:
		for _, e := range changes.Extents {
			steps = append(steps, Zero(e.Offset, e.Length))
		}
	}
	if steps, err = r.restoreData(ctx, steps, changes.Extents); err != nil {
		return err
	}
	return r.write(ctx, append(steps, Truncate(was.Size)))
}

// headOrAbsent returns the zero head for an absent object.
func (p *Pool) headOrAbsent(ctx context.Context, name string, steps ...ReadOption) (found head, err error) {
	r := newRead(steps)
	defer r.recycle()
	_, err = p.read(ctx, name, r, func(h head, _ []byte) error {
		found = h
		return nil
	})
	if errors.Is(err, fs.ErrNotExist) {
		return head{}, nil
	}
	return found, err
}

func (r *rollback) write(ctx context.Context, steps []WriteOption) error {
	var w write
	w.add(steps)
	_, err := r.now.write(ctx, r.name, &w)
	return err
}

func (r *rollback) remove(ctx context.Context) error {
	err := r.write(ctx, append(r.opts, Remove()))
	if errors.Is(err, fs.ErrNotExist) && !errors.Is(err, ErrGuard) {
		var w write
		w.add(r.opts)
		w.succeeded(&osdproto.Reply{})
		return nil
	}
	return err
}

// stream writes new parts, since the snapshot's may be gone from the present.
func (r *rollback) stream(ctx context.Context, steps []WriteOption) error {
	src, err := r.then.Open(ctx, r.name, StreamContext(ctx))
	if err != nil {
		return err
	}
	defer src.Close()
	_, err = r.now.putFrom(ctx, r.name, &countedReader{Reader: src, report: r.onCopied}, steps)
	return err
}

func (r *rollback) restoreData(ctx context.Context, steps []WriteOption, extents []Extent) ([]WriteOption, error) {
	if len(extents) == 0 {
		return steps, nil
	}
	found, queries := make([][]Chunk, len(extents)), make([]ReadOption, len(extents))
	for i, e := range extents {
		queries[i] = ReadSparse(&found[i], e.Offset, e.Length)
	}
	_, err := r.then.headOrAbsent(ctx, r.name, queries...)
	for _, c := range slices.Concat(found...) {
		steps = append(steps, WriteAt(c.Data, c.Offset))
	}
	return steps, err
}

// restoreAttrs adds the effects that bring one space back. It holds no more than
// a page of each version and the differences, so the omap may be of any size.
func (r *rollback) restoreAttrs(ctx context.Context, steps []WriteOption, space object.Space, compare bool) ([]WriteOption, error) {
	nextWas, stop := iter.Pull2(r.then.attrs(ctx, r.name, space))
	defer stop()
	nextIs, stop := iter.Pull2(r.now.attrs(ctx, r.name, space))
	defer stop()
	if !compare {
		stop()
		steps = append(steps, attrEffect(object.DeleteAttrs, space, "", ""))
	}
	was, wasErr, moreWas := nextWas()
	is, isErr, moreIs := nextIs()
	for text := 0; (moreWas || moreIs) && wasErr == nil && isErr == nil; {
		if text > rados.MaxAttrChange || len(steps) > rados.MaxSteps {
			return nil, rados.Errorf(rados.TooLarge, "the xattrs and omap differ by more than one write can change, which is 4 MiB or 65,536 keys")
		}
		if !moreWas || moreIs && is.Key < was.Key {
			steps, text = append(steps, attrEffect(object.DeleteAttr, space, is.Key, "")), text+len(is.Key)
			is, isErr, moreIs = nextIs()
			continue
		}
		both := moreIs && is.Key == was.Key
		if !both || !bytes.Equal(is.Value, was.Value) {
			steps, text = append(steps, attrEffect(object.SetAttr, space, was.Key, string(was.Value))), text+len(was.Key)+len(was.Value)
		}
		if both {
			is, isErr, moreIs = nextIs()
		}
		was, wasErr, moreWas = nextWas()
	}
	return steps, errors.Join(wasErr, isErr)
}

// attrs yields one space of an object, which is empty if the object is absent.
func (p *Pool) attrs(ctx context.Context, name string, space object.Space) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		for from := ""; ; {
			var page Page
			q := ReadOmapRange(&page, from, "", largestOmapPage)
			q.queries[0].Space = space
			if _, err := p.headOrAbsent(ctx, name, q); err != nil {
				yield(Entry{}, err)
				return
			}
			for _, e := range page.Entries {
				if from = e.Key + "\x00"; !yield(e, nil) {
					return
				}
			}
			if !page.More {
				return
			}
		}
	}
}
