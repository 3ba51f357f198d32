package rbd

import (
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/shoal-storage/shoal/librados"
)

var modelSeeds = flag.Uint64("seeds", 2, "how many seeds TestAgainstModel runs")

// modelImage is an image beside the bytes that it and its snapshots should hold.
type modelImage struct {
	*Image
	pool      *librados.Pool
	data      []byte
	snapshots []*modelSnapshot
	origin    *modelSnapshot // While it is a clone.
}

type modelSnapshot struct {
	name   string
	data   []byte
	reader *Image // Open since it was taken, so that it lives through flattens.
}

type model struct {
	*testing.T
	rand   *rand.Rand
	pools  []*librados.Pool
	images []*modelImage
	names  int
}

const modelSize = 2*ObjectSize + 100_000

func TestAgainstModel(t *testing.T) {
	seeds, steps := *modelSeeds, 150
	if testing.Short() {
		seeds, steps = 1, 50
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			m := &model{T: t, rand: rand.New(rand.NewPCG(seed, 0)), pools: []*librados.Pool{newPool(t), newPool(t)}}
			create(t, m.pools[0], "root", modelSize)
			root := m.adopt(m.pools[0], "root", make([]byte, modelSize))
			for range 8 {
				m.write(root)
			}
			for step := 1; step <= steps; step++ {
				if m.step(); step%50 == 0 {
					for _, img := range m.images {
						m.check(img)
					}
				}
			}
			for len(m.images) > 0 {
				m.remove(m.images[len(m.images)-1])
			}
			if left := append(stored(t, m.pools[0]), stored(t, m.pools[1])...); len(left) > 0 {
				t.Fatalf("objects are left: %q", left)
			}
		})
	}
}

func (m *model) adopt(p *librados.Pool, name string, data []byte) *modelImage {
	img := &modelImage{Image: open(m, p, name), pool: p, data: data}
	m.images = append(m.images, img)
	return img
}

func (m *model) name() string {
	m.names++
	return fmt.Sprint("n", m.names)
}

// place favours the edges of objects and blocks, so that operations meet.
func (m *model) place(size int64) int64 {
	at := m.rand.Int64N(3) * ObjectSize
	switch m.rand.IntN(4) {
	case 0:
		at += 4096 * (m.rand.Int64N(16) - 8)
	case 1, 2:
		at += m.rand.Int64N(60_000) - 30_000
	}
	return max(0, min(at, size))
}

func resized(b []byte, size int64) []byte {
	next := make([]byte, size)
	copy(next, b)
	return next
}

func (m *model) write(img *modelImage) {
	off := m.place(img.Size())
	data := noise(m.rand.Uint64(), min(1+m.rand.Int64N(20_000), img.Size()-off))
	m.Logf("%s: write %d at %d", img.name, len(data), off)
	put(m, img.Image, off, data)
	copy(img.data[off:], data)
}

func (m *model) needed(snaps ...*modelSnapshot) bool {
	return slices.ContainsFunc(m.images, func(img *modelImage) bool { return slices.Contains(snaps, img.origin) })
}

func (m *model) step() {
	ctx, img := m.Context(), m.images[max(m.rand.IntN(len(m.images)), m.rand.IntN(len(m.images)))]
	var snap *modelSnapshot
	if len(img.snapshots) > 0 {
		snap = img.snapshots[m.rand.IntN(len(img.snapshots))]
	}
	switch n := m.rand.IntN(100); {
	case n < 25:
		m.write(img)
	case n < 43:
		a, b := m.place(img.Size()), m.place(img.Size())
		if n%2 == 0 {
			b = min(img.Size(), a+[]int64{100, 9000, ObjectSize}[m.rand.IntN(3)])
		}
		from, to := min(a, b), max(a, b)
		m.Logf("%s: zero %d to %d", img.name, from, to)
		if n < 37 {
			must(m, img.Discard(ctx, from, to-from))
		} else {
			must(m, img.WriteZeroes(ctx, from, to-from))
		}
		clear(img.data[from:to])
	case n < 53:
		size := int64(modelSize)
		if img.Size() == size {
			size = m.place(size)
		}
		m.Logf("%s: resize to %d", img.name, size)
		must(m, img.Resize(ctx, size))
		if img.data = resized(img.data, size); size == 0 {
			img.origin = nil
		}
	case n < 67 && len(img.snapshots) < 3:
		snap = &modelSnapshot{name: m.name(), data: bytes.Clone(img.data)}
		m.Logf("%s: snapshot %s", img.name, snap.name)
		must(m, img.CreateSnapshot(ctx, snap.name))
		snap.reader = open(m, img.pool, img.name, AtSnapshot(snap.name))
		holds(m, snap.reader, 0, snap.data[:min(len(snap.data), 1)])
		img.snapshots = append(img.snapshots, snap)
	case n < 71 && snap != nil:
		m.Logf("%s: remove snapshot %s", img.name, snap.name)
		if err := img.RemoveSnapshot(ctx, snap.name); m.needed(snap) {
			refused(m, err, ErrHasChildren)
		} else {
			must(m, err)
			ended(m, snap.reader, ErrNoSnapshot)
			img.snapshots = slices.DeleteFunc(img.snapshots, func(s *modelSnapshot) bool { return s == snap })
		}
	case n < 78 && snap != nil:
		m.Logf("%s: roll back to %s", img.name, snap.name)
		must(m, img.Rollback(ctx, snap.name))
		img.data = bytes.Clone(snap.data)
	case n < 89 && snap != nil && len(m.images) < 4:
		name, p := m.name(), m.pools[m.rand.IntN(2)]
		m.Logf("%s: clone %s to %s", img.name, snap.name, name)
		must(m, Clone(ctx, img.pool, img.name, snap.name, p, name))
		if child := m.adopt(p, name, bytes.Clone(snap.data)); len(snap.data) > 0 {
			child.origin = snap
		}
	case n >= 89 && n < 93:
		m.Logf("%s: flatten", img.name)
		must(m, img.Flatten(ctx))
		img.origin = nil
	case n >= 93 && n < 96:
		m.Logf("%s: reopen", img.name)
		must(m, img.Close())
		img.Image = open(m, img.pool, img.name)
	case n >= 96 && len(m.images) > 1:
		if img = m.images[m.rand.IntN(len(m.images))]; !m.needed(img.snapshots...) {
			m.remove(img)
		}
		return
	default:
		m.write(img)
	}
	if img.Size() != int64(len(img.data)) {
		m.Fatalf("%s has %d bytes, want %d", img.name, img.Size(), len(img.data))
	}
	for edge := int64(0); edge <= img.Size(); edge += ObjectSize {
		from := max(0, edge-60_000)
		holds(m, img.Image, from, img.data[from:min(edge+60_000, img.Size())])
	}
}

func (m *model) remove(img *modelImage) {
	m.Logf("%s: remove", img.name)
	must(m, img.Close())
	must(m, Remove(m.Context(), img.pool, img.name))
	if n := setSize(m, img.pool, img.id); n > 0 {
		m.Fatalf("%d snapshots are left", n)
	}
	m.images = slices.DeleteFunc(m.images, func(other *modelImage) bool { return other == img })
}

func (m *model) check(img *modelImage) {
	m.checkVersion(img.Image, img.data, img.snapshots)
	for i, snap := range img.snapshots {
		m.checkVersion(snap.reader, snap.data, img.snapshots[:i])
		sameBytes(m, img.name+"@"+snap.name, contents(m, img.pool, img.name, snap.name), snap.data)
	}
	if n := setSize(m, img.pool, img.id); n != len(img.snapshots) {
		m.Fatalf("%s has %d snapshots in its set, want %d", img.name, n, len(img.snapshots))
	}
}

// checkVersion also rebuilds a version from its extents, and from its changes since each earlier one.
func (m *model) checkVersion(img *Image, want []byte, earlier []*modelSnapshot) {
	holds(m, img, 0, want)
	from := m.place(img.Size())
	got, end := resized(want[:from], img.Size()), from
	for e, err := range img.Extents(m.Context(), from, img.Size()-from) {
		if must(m, err); e.Offset < end || e.Length <= 0 {
			m.Fatalf("extent %v comes after offset %d", e, end)
		}
		end = e.Offset + e.Length
		copy(got[e.Offset:end], want[e.Offset:])
	}
	sameBytes(m, img.name+" by its extents", got, want)
	for _, base := range append([]*modelSnapshot{{}}, earlier...) {
		got, end := resized(base.data, img.Size()), int64(0)
		for c, err := range img.Changes(m.Context(), base.name) {
			if must(m, err); c.Offset < end || c.Length <= 0 {
				m.Fatalf("change %v comes after offset %d", c, end)
			}
			if end = c.Offset + c.Length; c.Zero {
				clear(got[c.Offset:end])
			} else {
				copy(got[c.Offset:end], want[c.Offset:])
			}
		}
		sameBytes(m, img.name+" by its changes since "+base.name, got, want)
	}
}
