package rbd

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/shoal-storage/shoal/internal/imagenames"
	"github.com/shoal-storage/shoal/librados"
)

// The directory's omap has each image's entry under its id and, unless the image
// is in the trash, under its name. One write changes both.
const (
	directory = imagenames.Directory
	byID      = imagenames.ByID
	byName    = "n/"
)

type phase uint8

const (
	creating phase = 1 + iota
	ready
	removing
	trashed
)

// entry is an image's place in the directory. Only the image's owner changes the
// phase; anyone may change the name.
type entry struct {
	ID, Name string
	Phase    phase
	Size     int64 `msgpack:",omitempty"` // In the trash.
	When     int64 `msgpack:",omitempty"` // The same, in Unix nanoseconds.

	raw []byte // As stored.
}

var (
	errTaken      = errorf(fs.ErrExist, "an image of that name exists")
	errUnfinished = errorf(ErrNoImage, "no such image: its creation is under way or was interrupted")
	errRemoving   = errorf(ErrNoImage, "no such image: its removal is under way or was interrupted; removing it again finishes that")
	// errMoved has an operation look its image up again.
	errMoved = errorf(ErrNoImage, "the image was renamed, trashed or removed meanwhile")
)

func decodeEntry(raw []byte) (entry, error) {
	e, err := decode[entry](raw)
	e.raw = raw
	return e, err
}

func (s store) entry(ctx context.Context, key string) (entry, error) {
	var found map[string][]byte
	if _, err := s.read(ctx, directory, librados.ReadOmapKeys(&found, key)); orAbsent(err) != nil {
		return entry{}, err
	}
	if found[key] == nil {
		return entry{}, ErrNoImage
	}
	return decodeEntry(found[key])
}

// named returns the entry of a name, in any phase.
func (s store) named(ctx context.Context, name string) (entry, error) {
	if err := checkName("image", name); err != nil {
		return entry{}, err
	}
	return s.entry(ctx, byName+name)
}

// find returns the entry of an image that is ready.
func (s store) find(ctx context.Context, name string) (entry, error) {
	e, err := s.named(ctx, name)
	switch {
	case err != nil:
	case e.Phase == creating:
		err = errUnfinished
	case e.Phase != ready:
		err = errRemoving
	}
	return e, err
}

// lookUp starts a call on an image by name.
func lookUp(ctx context.Context, p *librados.Pool, name string, o options) (store, entry, error) {
	s, err := o.store(p)
	if err != nil {
		return s, entry{}, err
	}
	e, err := s.find(ctx, name)
	return s, e, err
}

// swap replaces one entry by another. Either may be zero. It fails with errMoved
// if old is out of date, and with errTaken if next's name is another image's.
func (s store) swap(ctx context.Context, old, next entry) error {
	var steps []librados.WriteOption
	guards := 0
	if old.ID != "" {
		guards++
		steps = append(steps, librados.IfOmap(byID+old.ID, old.raw), librados.RemoveOmap(byID+old.ID), librados.UseReserve())
		if old.Phase != trashed {
			steps = append(steps, librados.RemoveOmap(byName+old.Name))
		}
	}
	if next.ID != "" {
		raw := encode(next)
		steps = append(steps, librados.SetOmap(byID+next.ID, raw))
		if next.Phase != trashed {
			if old.Name != next.Name || old.Phase == trashed {
				steps = append(steps, librados.IfOmapAbsent(byName+next.Name))
			}
			steps = append(steps, librados.SetOmap(byName+next.Name, raw))
		}
	}
	err := s.do(ctx, directory, steps...)
	if guard, ok := errors.AsType[*librados.GuardError](err); ok {
		if guard.Index < guards {
			return errMoved
		}
		return errTaken
	}
	return err
}

// amend swaps an image's entry for what change makes of it, whatever its name is by now.
func (s store) amend(ctx context.Context, id string, change func(entry) entry) error {
	for {
		e, err := s.entry(ctx, byID+id)
		if err != nil {
			return err
		}
		if err := s.swap(ctx, e, change(e)); !errors.Is(err, errMoved) {
			return err
		}
	}
}

// inPhase returns the entries in any of some phases.
func (s store) inPhase(ctx context.Context, phases ...phase) (list []entry, err error) {
	for stored, err := range s.entries(ctx, directory, byID, past(byID)) {
		if err != nil {
			return list, orAbsent(err)
		}
		e, err := decodeEntry(stored.Value)
		if err != nil {
			return nil, err
		}
		if slices.Contains(phases, e.Phase) {
			list = append(list, e)
		}
	}
	return list, nil
}

// List returns the names of a pool's images, in order.
func List(ctx context.Context, p *librados.Pool, opts ...Option) ([]string, error) {
	o := gather(opts)
	unfinished := take(&o.unfinished)
	s, err := o.store(p)
	if err != nil {
		return nil, err
	}
	phases := []phase{ready}
	if unfinished {
		phases = []phase{creating, removing}
	}
	list, err := s.inPhase(ctx, phases...)
	if err != nil {
		return nil, failIn("list images in", p, err)
	}
	names := make([]string, len(list))
	for i, e := range list {
		names[i] = e.Name
	}
	slices.Sort(names)
	return names, nil
}

// Rename gives an image another name in its pool, atomically. Open Images and
// clones are unaffected.
func Rename(ctx context.Context, p *librados.Pool, name, to string, opts ...Option) error {
	err := checkName("image", to)
	if err == nil {
		err = untilSettled(func() error {
			s, e, err := lookUp(ctx, p, name, gather(opts))
			if err != nil {
				return err
			}
			next := e
			next.Name = to
			return s.swap(ctx, e, next)
		})
	}
	if errors.Is(err, errTaken) {
		err = errorf(fs.ErrExist, "the name %s is taken", printable(to))
	}
	return fail("rename", p, name, err)
}

// untilSettled repeats f while the directory changes under it.
func untilSettled(f func() error) error {
	for {
		if err := f(); !errors.Is(err, errMoved) {
			return err
		}
	}
}
