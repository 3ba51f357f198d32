//go:build linux && soak

package main

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"

	"github.com/shoal-storage/shoal/librados"
)

// soakPool is a namespace that one load has to itself.
type soakPool struct {
	ctx  context.Context
	pool *librados.Pool
}

func (p soakPool) remove(name string) error { return p.pool.Remove(p.ctx, name) }

func (p soakPool) list() (names []string, _ error) {
	for name, err := range p.pool.List(p.ctx) {
		if err != nil {
			return nil, err
		}
		names = append(names, name)
	}
	return names, nil
}

// soakObjects is plain objects.
type soakObjects struct{ soakPool }

func (o soakObjects) get(name string) ([]byte, error) { return o.pool.Get(o.ctx, name) }

func (o soakObjects) changes() []soakChange {
	return []soakChange{
		{"put", 2, func(l *soakLoad, name string) ([]byte, error) {
			data := l.fresh(256 << 10)
			return data, o.pool.Put(o.ctx, name, data)
		}},
		{"overwrite", 2, func(l *soakLoad, name string) ([]byte, error) {
			data, off, after := l.patch(name, 256<<10, 64<<10)
			return after, o.pool.WriteAt(o.ctx, name, data, int64(off))
		}},
		// This one shows a write that was applied twice.
		{"append", 2, func(l *soakLoad, name string) ([]byte, error) {
			data := l.fresh(16 << 10)
			return slices.Concat(l.model[name], data), o.pool.Append(o.ctx, name, data)
		}},
	}
}

// soakStriped is objects of two or three parts.
type soakStriped struct{ soakPool }

func (s soakStriped) get(name string) ([]byte, error) {
	r, err := s.pool.Open(s.ctx, name, librados.StreamContext(s.ctx))
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return io.ReadAll(r)
}

func (s soakStriped) changes() []soakChange {
	return []soakChange{{"put", 1, func(l *soakLoad, name string) ([]byte, error) {
		data := slices.Concat(l.freshBytes(4<<20), l.fresh(6<<20))
		_, err := s.pool.PutFrom(s.ctx, name, bytes.NewReader(data))
		return data, err
	}}}
}

// soakOmap is the keys of one object. The object goes with the last of them.
type soakOmap struct{ soakPool }

const soakOmapObject = "map"

func (m soakOmap) get(key string) ([]byte, error) {
	values, err := m.pool.GetOmap(m.ctx, soakOmapObject, []string{key})
	if _, ok := values[key]; err == nil && !ok {
		err = fs.ErrNotExist
	}
	return values[key], err
}

func (m soakOmap) list() (keys []string, _ error) {
	for entry, err := range m.pool.Omap(m.ctx, soakOmapObject) {
		if errors.Is(err, fs.ErrNotExist) {
			break
		} else if err != nil {
			return nil, err
		}
		keys = append(keys, entry.Key)
	}
	return keys, nil
}

func (m soakOmap) remove(key string) error {
	err := m.pool.RemoveOmap(m.ctx, soakOmapObject, []string{key})
	if err == nil {
		if err = m.pool.Remove(m.ctx, soakOmapObject, librados.IfOmapEmpty("", "z")); errors.Is(err, librados.ErrGuard) {
			return nil
		}
	}
	return err
}

func (m soakOmap) changes() []soakChange {
	// The guard fails if the write runs a second time.
	return []soakChange{{"guarded set", 1, func(l *soakLoad, key string) ([]byte, error) {
		guard, value := librados.IfOmapAbsent(key), l.fresh(4<<10)
		if old := l.model[key]; old != nil {
			guard = librados.IfOmap(key, old)
		}
		_, err := m.pool.Do(m.ctx, soakOmapObject, guard, librados.SetOmap(key, value))
		return value, err
	}}}
}
