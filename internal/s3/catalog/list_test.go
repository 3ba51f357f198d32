package catalog

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-storage/shoal/internal/codec"
)

// listed is what S3 shows of sorted keys, on all pages together.
func listed(keys []string, q ListQuery) (items []string) {
	for _, key := range keys {
		rest, ok := strings.CutPrefix(key, q.Prefix)
		if before, _, cut := strings.Cut(rest, q.Delimiter); cut && q.Delimiter != "" {
			key = q.Prefix + before + q.Delimiter
			ok = ok && !slices.Contains(items, key)
		}
		if ok && key > q.After {
			items = append(items, key)
		}
	}
	return items
}

func TestListingsMatchAModel(t *testing.T) {
	if testing.Short() {
		t.Skip("many cases, one after another")
	}
	e := newEnv(t)
	rng := rand.New(rand.NewPCG(1, 2))
	word := func(least, most int) (w string) {
		for range least + rng.IntN(most-least+1) {
			w += []string{"a", "b", "/", "é", "\x01", "\U0010ffff"}[rng.IntN(6)]
		}
		return w
	}
	var keys, uploads []string
	var g errgroup.Group
	g.SetLimit(32)
	for i := range 2000 {
		key := word(1, 7)
		keys = append(keys, key)
		g.Go(func() error { return errOf(e.b.Put(e.ctx, key, bodyOf(nil), Attrs{}, nil)) })
		if i%10 == 0 {
			key := word(1, 3)
			uploads = append(uploads, key)
			g.Go(func() error { return errOf(e.b.CreateUpload(e.ctx, Upload{Key: key})) })
		}
	}
	e.must(g.Wait())
	slices.Sort(uploads)
	keys = slices.Compact(slices.Sorted(slices.Values(keys)))

	for i := range 150 {
		q := ListQuery{word(0, 2), word(0, 2), word(0, 1) + word(0, 1), []int{7, 50, 5000}[rng.IntN(3)]}
		if i == 0 {
			q = ListQuery{Limit: 5000}
		}
		pages := func(next func(ListQuery) (items []string, last string, more bool)) (all []string) {
			for q, more := q, true; more; {
				var items []string
				items, q.After, more = next(q)
				if limit := min(q.Limit, MaxListPage); len(items) > limit || more && len(items) < limit || len(all) > 0 && len(items) == 0 {
					t.Fatalf("%#v: a page of %d, more: %v", q, len(items), more)
				}
				all = append(all, slices.Sorted(slices.Values(items))...)
			}
			return all
		}
		got := pages(func(q ListQuery) ([]string, string, bool) {
			page := ok(e.b.List(e.ctx, q))(t)
			items := page.Prefixes
			for _, o := range page.Objects {
				items = append(items, o.Key)
			}
			return items, page.Last, page.Truncated
		})
		if want := listed(keys, q); !slices.Equal(got, want) {
			t.Fatalf("%#v lists %q, want %q", q, got, want)
		}
		afterID := ""
		got = pages(func(q ListQuery) ([]string, string, bool) {
			page := ok(e.b.ListUploads(e.ctx, q, afterID))(t)
			items := page.Prefixes
			for _, u := range page.Uploads {
				items = append(items, u.Key)
			}
			afterID = page.LastID
			return items, page.Last, page.Truncated
		})
		if want := listed(uploads, q); !slices.Equal(got, want) {
			t.Fatalf("%#v lists the uploads %q, want %q", q, got, want)
		}
	}
	long := strings.Repeat("\xff", 5000)
	for _, q := range []ListQuery{{Prefix: long, Limit: 5}, {After: long, Delimiter: "\xff", Limit: 5}, {Prefix: "a\x00", Limit: 5}, {}} {
		if page := ok(e.b.List(e.ctx, q))(t); len(page.Objects)+len(page.Prefixes) > 0 || page.Truncated {
			t.Errorf("%.20q lists %+v", fmt.Sprint(q), page)
		}
	}
}

func FuzzRecords(f *testing.F) {
	b := blob{newID(), 5, pieceSize}
	for _, seed := range [][]byte{
		(&Summary{ETag: "e"}).encode(), detail{Attrs{Tags: []Field{{"a", "b"}}}, []byte("x")}.encode(), locator{blob: b}.encode(),
		encodeManifest([]segment{{b, "c"}}), part{blob: b}.encode(), intent{blob: b}.encode(), (&Upload{}).encode(), remnant{}.encode(),
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		_, _ = decodeSummary("k", b)
		_, _ = decodeUpload("k", id{}, b)
		_, _ = decodeBucket(b)
		survives(t, b, readDetail, detail.encode)
		survives(t, b, readLocator, locator.encode)
		survives(t, b, readManifest, encodeManifest)
		survives(t, b, readPart, part.encode)
		survives(t, b, readIntent, intent.encode)
		survives(t, b, readRemnant, remnant.encode)
	})
}

// survives checks that what decodes is the same after another round.
func survives[T any](t *testing.T, b []byte, read func(*codec.Reader) T, encode func(T) []byte) {
	if v, err := decode("", b, read); err == nil {
		if again := ok(decode("", encode(v), read))(t); fmt.Sprint(again) != fmt.Sprint(v) {
			t.Fatalf("%v became %v", v, again)
		}
	}
}
