package backup

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/shoal-storage/shoal/rbd"
)

var seeds = flag.Uint64("seeds", 1, "how many seeds TestRandomHistory runs")

// history changes an image at random, and keeps what each snapshot and backup must hold.
type history struct {
	*world
	rng       *rand.Rand
	image     string
	model     []byte
	snapshots map[string][]byte // Those of the image that a user has named.
	backedUp  map[string][]byte
	longest   int
}

// point favours the edge between the first two objects.
func (h *history) point(limit int64) int64 {
	if h.rng.IntN(2) == 0 {
		return h.rng.Int64N(limit + 1)
	}
	return min(limit, rbd.ObjectSize-h.rng.Int64N(50_000))
}

func (h *history) step(n int) {
	t, ctx, size := h.t, h.ctx, int64(len(h.model))
	snap := fmt.Sprint("s", h.rng.IntN(2)) // Few names, so that they come again.
	then, exists := h.snapshots[snap]
	switch off, dice := h.point(size), h.rng.IntN(22); {
	case dice < 7:
		data := noise(h.rng, min(size-off, h.rng.Int64N(100_000)))
		h.write(h.image, off, data)
		copy(h.model[off:], data)
	case dice < 9:
		length := h.rng.Int64N(size - off + 1)
		img, err := rbd.Open(ctx, h.pool, h.image)
		must(t, err)
		must(t, errors.Join(img.Discard(ctx, off, length), img.Close()))
		clear(h.model[off:][:length])
	case dice < 11:
		to := h.point(5 << 20)
		must(t, rbd.Resize(ctx, h.pool, h.image, to))
		h.model = append(h.model[:min(size, to)], make([]byte, max(0, to-size))...)
	case dice < 13:
		if exists {
			must(t, rbd.RemoveSnapshot(ctx, h.pool, h.image, snap))
		}
		must(t, rbd.CreateSnapshot(ctx, h.pool, h.image, snap))
		h.snapshots[snap] = slices.Clone(h.model)
	case dice == 13 && exists:
		must(t, rbd.Rollback(ctx, h.pool, h.image, snap))
		h.model = slices.Clone(then)
	case dice == 14 && exists && h.rng.IntN(2) == 0: // A clone takes the image's name.
		parent := fmt.Sprint("parent", n)
		must(t, rbd.Rename(ctx, h.pool, h.image, parent))
		must(t, rbd.Clone(ctx, h.pool, parent, snap, h.pool, h.image))
		h.model, h.snapshots = slices.Clone(then), make(map[string][]byte)
	case dice == 14:
		must(t, rbd.Flatten(ctx, h.pool, h.image))
	case dice == 15:
		to := fmt.Sprint("name", n)
		must(t, rbd.Rename(ctx, h.pool, h.image, to))
		h.image = to
	case dice == 16 && len(h.backedUp) > 0:
		all := h.backups()
		slices.SortFunc(all, func(a, b Record) int { return byAge(a.Manifest, b.Manifest) }) // Not by the images' random IDs.
		m := all[h.rng.IntN(len(all))].Manifest
		must(t, h.remove(m))
		delete(h.backedUp, m.ID)
	case dice < 19 && exists:
		h.record(h.image+"@"+snap, then)
	default:
		h.record(h.image, h.model)
	}
}

func (h *history) record(spec string, want []byte) {
	made, err := h.store.Backup(h.ctx, h.request(spec))
	must(h.t, err)
	h.backedUp[made.ID], h.longest = slices.Clone(want), max(h.longest, len(made.Chain))
}

func TestRandomHistory(t *testing.T) {
	t.Parallel()
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			h := &history{world: newWorld(t), rng: rand.New(rand.NewPCG(seed, 7)), image: "disk", model: make([]byte, 5<<20),
				snapshots: make(map[string][]byte), backedUp: make(map[string][]byte)}
			must(t, rbd.Create(h.ctx, h.pool, h.image, int64(len(h.model))))
			for n := 0; n < 60 || h.longest < 3; n++ {
				if n == 500 {
					t.Fatal("no chain has come about")
				}
				h.step(n)
			}
			h.tidy()
			if all := h.backups(); len(all) != len(h.backedUp) {
				t.Fatalf("the store has %d backups, want %d", len(all), len(h.backedUp))
			}
			for _, id := range slices.Sorted(maps.Keys(h.backedUp)) {
				h.restores(Filter{Backup: id}, h.backedUp[id])
			}
		})
	}
}
