package store

import (
	"fmt"
	"testing"

	"github.com/shoal-storage/shoal/internal/object"
)

const (
	omapPage = 1000
	// flatSteps bounds what a scan may do beyond the rows that it returns.
	flatSteps = 400
)

func omapKey(i int) string { return fmt.Sprintf("k%08d", i) }

func omapEffects(kind object.EffectKind, from, to int) (effects []object.Effect) {
	for i := from; i < to; i++ {
		effects = append(effects, object.Effect{Kind: kind, Space: object.Omap, Key: omapKey(i), Value: "v"})
	}
	return effects
}

func deleteBelow(i int) object.Effect {
	return object.Effect{Kind: object.DeleteAttrs, Space: object.Omap, Key: "k", Value: omapKey(i)}
}

func newOmapStore(t *testing.T) *fileStore {
	opts := optionsIn(t.TempDir())
	opts.Memory = int64(scale(16<<20, 256<<20))
	return formatAndOpen(t, opts, 256<<20)
}

// edit runs effects without waiting for a flush.
func (f *fileStore) edit(name string, effects ...object.Effect) {
	d := f.PG(wholePool)
	c := &object.Copy{Key: key(name), Mode: object.CopyWhole, Effects: effects, Info: object.Info{Version: 1}}
	if d.Stat(c.Key).Exists() {
		c.Mode = object.CopyDelta
	}
	mustCopy(f, d, c)
	must(f, f.WaitRoom(f.Context()))
}

func (f *fileStore) editInPages(name string, kind object.EffectKind, n int) {
	for i := 0; i < n; i += omapPage {
		f.edit(name, omapEffects(kind, i, i+omapPage)...)
	}
}

func (f *fileStore) omapFrom(name, lo string, limit int) (keys []string) {
	f.PG(wholePool).Attrs(key(name), object.Omap, lo, "", func(a object.Attr) bool {
		keys = append(keys, a.Key)
		return len(keys) < limit
	})
	return keys
}

func (f *fileStore) within(limit int64, what string, work func()) {
	f.Helper()
	before := f.index.Steps()
	if work(); f.index.Steps()-before > limit {
		f.Fatalf("%s took %d steps, over %d", what, f.index.Steps()-before, limit)
	}
}

func TestF16DeletedKeysDoNotSlowANeighbour(t *testing.T) {
	n := scale(20_000, 1_000_000)
	f := newOmapStore(t)
	// Ids follow creation, so these lie on both sides of the large omap.
	f.edit("before", setAttr)
	f.editInPages("large", object.SetAttr, n)
	f.edit("after", setAttr)
	f.editInPages("large", object.DeleteAttr, n)
	for range 2 {
		f.within(50, "listing the small objects", func() {
			if len(f.omapFrom("before", "", 10)) != 1 || len(f.omapFrom("after", "", 10)) != 1 || len(f.PG(wholePool).List(object.Key{}, 10)) != 3 {
				t.Fatal("a listing is wrong")
			}
		})
		// Only the first listing of the emptied omap meets its deleted keys.
		left := f.omapFrom("large", "", 10)
		f.within(10, "listing the emptied omap again", func() { left = append(left, f.omapFrom("large", "", 10)...) })
		if len(left) > 0 {
			t.Fatalf("%q are left", left)
		}
		f.reopen()
	}
}

func TestF16OmapAsAQueue(t *testing.T) {
	for _, c := range []struct {
		name         string
		batch, depth int
		ranges       bool
	}{
		{"one by one", 1, 500, false}, {"drained each time", 10, 0, false},
		{"short ranges", 20, 500, true}, {"long ranges", 200, 500, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := newOmapStore(t)
			// A key that stays in front keeps the deleted ones away from the scan's start.
			f.edit("queue", append(omapEffects(object.SetAttr, 0, c.depth), object.Effect{Kind: object.SetAttr, Space: object.Omap, Key: "header"})...)
			for head := 0; head < scale(shorter(6000, 3000), 200_000); head += c.batch {
				f.within(flatSteps+12*int64(c.batch), fmt.Sprint("the turn at ", head), func() {
					f.edit("queue", omapEffects(object.SetAttr, head+c.depth, head+c.depth+c.batch)...)
					if got := f.omapFrom("queue", "", 1+c.batch); len(got) != 1+c.batch || got[1] != omapKey(head) {
						t.Fatalf("at %d, the queue has %.3q", head, got)
					}
					if c.ranges {
						f.edit("queue", deleteBelow(head+c.batch))
					} else {
						f.edit("queue", omapEffects(object.DeleteAttr, head, head+c.batch)...)
					}
					if got := f.omapFrom("queue", "i", 1); len(got) != min(1, c.depth) {
						t.Fatalf("after %d, the queue has %q", head, got)
					}
				})
			}
		})
	}
}

func TestF16HugeOmapIsPaged(t *testing.T) {
	n := scale(20_000, 2_000_000)
	f := newOmapStore(t)
	f.editInPages("huge", object.SetAttr, n)
	// Recovery and scrub walk it like this.
	mode := object.CopyFirst
	for i := 0; i < n; i += omapPage {
		f.within(flatSteps+2*omapPage, "a page", func() {
			if page := f.omapFrom("huge", omapKey(i), omapPage); len(page) != omapPage || page[omapPage-1] != omapKey(i+omapPage-1) {
				t.Fatalf("the page at %d has %d keys", i, len(page))
			}
			if i+omapPage == n {
				mode = object.CopyLast
			}
			mustCopy(t, f.PG(wholePool), &object.Copy{
				Key: key("copy"), Mode: mode, Effects: omapEffects(object.SetAttr, i, i+omapPage), Info: object.Info{Version: 1},
			})
			mode = object.CopyNext
			must(t, f.WaitRoom(t.Context()))
		})
	}
	must(t, f.Check())
	f.within(flatSteps, "removing it whole", func() { change(t, f.Store, "huge", nil, object.Effect{Kind: object.Remove}) })
	if dirty := f.index.DirtyBytes(); dirty > 2048 {
		t.Fatalf("the removal changed %d bytes of the index", dirty)
	}
	for i := 0; i < n; i += omapPage {
		f.within(flatSteps+6*omapPage, "removing a page", func() {
			if page := f.omapFrom("copy", "", omapPage); len(page) != omapPage || page[0] != omapKey(i) {
				t.Fatalf("at %d, the first page is %.3q", i, page)
			}
			f.edit("copy", omapEffects(object.DeleteAttr, i, i+omapPage)...)
		})
	}
	f.reopen()
}
