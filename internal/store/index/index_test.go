package index

import (
	"bytes"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func openTestDB(t *testing.T, files vfs.FS) *DB {
	d, err := Open(Options{
		FS: files, Dir: "", Create: true, RowCache: 1, Cached: "c", Filter: 8 * 30, Filtered: 'a',
		Logger: slog.New(slog.DiscardHandler), Fail: func(err error) { t.Error(err) },
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { d.Close() })
	return d
}

// A View must read as one map, wherever its rows are; and a crash must leave
// exactly the last committed Generation.
func TestViewFollowsAMap(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	files := vfs.NewCrashableMem()
	d := openTestDB(t, files)
	v, want, durable := d.View(), map[string][]byte{}, map[string][]byte{}
	type cut struct {
		*Generation
		rows map[string][]byte
	}
	var cuts []cut
	key := func(kind string) string { return fmt.Sprintf("%s%03d", kind, rng.IntN(600)) }
	scan := func(lo, hi string) {
		var got, keys []string
		v.Scan([]byte(lo), []byte(hi), func(key, value []byte) bool {
			got = append(got, string(key))
			return bytes.Equal(value, want[string(key)])
		})
		for _, k := range slices.Sorted(maps.Keys(want)) {
			if lo <= k && k < hi {
				keys = append(keys, k)
			}
		}
		if !slices.Equal(got, keys) {
			t.Fatalf("scan of %s to %s:\n got %q\nwant %q", lo, hi, got, keys)
		}
	}
	for step := range 12_000 {
		switch k, n := key([]string{"a", "c"}[rng.IntN(2)]), rng.IntN(2000); {
		case n < 1000:
			want[k] = bytes.Repeat([]byte{byte(step)}, []int{0, 1, 1, 2000, maxCachedRow}[rng.IntN(5)])
			v.Put([]byte(k), want[k])
		case n < 1100:
			delete(want, k)
			v.Put([]byte(k), nil)
		case n < 1105:
			lo, hi := key("a"), key("a")
			maps.DeleteFunc(want, func(k string, _ []byte) bool { return lo <= k && k < hi })
			v.DeleteRange([]byte(lo), []byte(hi))
		case n < 1125:
			scan(key("a"), k)
		case n < 1131:
			cuts = append(cuts, cut{d.Cut(), maps.Clone(want)})
		case n < 1138 && len(cuts) > 0:
			if err := d.Commit(cuts[0].Generation); err != nil {
				t.Fatal(err)
			}
			durable, cuts = cuts[0].rows, cuts[1:]
		case n == 1999:
			files = files.CrashClone(vfs.CrashCloneCfg{})
			d = openTestDB(t, files)
			v, want, cuts = d.View(), maps.Clone(durable), nil
			scan("a", "d")
		default:
			if got := v.Get([]byte(k)); !bytes.Equal(got, want[k]) || (got == nil) != (want[k] == nil) {
				t.Fatalf("step %d: %s has %d bytes, want %d", step, k, len(got), len(want[k]))
			}
		}
	}
}

// Scans skip the gaps that they remember, and must still find every row put there since.
func TestGapsHideNoRow(t *testing.T) {
	const keys = 2000
	rng := rand.New(rand.NewPCG(3, 4))
	d := openTestDB(t, vfs.NewMem())
	v, live, most := d.View(), [keys]bool{}, 0
	key := func(i int) []byte { return fmt.Appendf(nil, "a%04d", i) }
	for step := range 3000 {
		lo := rng.IntN(keys)
		hi := min(keys, lo+rng.IntN(500))
		switch n := rng.IntN(100); {
		case n < 30:
			v.Put(key(lo), []byte{1})
			live[lo] = true
		case n < 40:
			for i := lo; i < hi; i++ {
				v.Put(key(i), [][]byte{{1}, nil}[min(n-30, 1)])
				live[i] = n == 30
			}
		case n < 43:
			v.DeleteRange(key(lo), key(hi))
			clear(live[lo:hi])
		case n < 45:
			if err := d.Commit(d.Cut()); err != nil {
				t.Fatal(err)
			}
		default:
			var got, want []string
			limit := 1 + rng.IntN(30)
			v.Scan(key(lo), key(hi), func(key, _ []byte) bool {
				got = append(got, string(key))
				return len(got) < limit
			})
			for i := lo; i < hi && len(want) < limit; i++ {
				if live[i] {
					want = append(want, string(key(i)))
				}
			}
			if most = max(most, len(v.gaps.list)); !slices.Equal(got, want) {
				t.Fatalf("step %d:\n got %q\nwant %q", step, got, want)
			}
		}
	}
	if most < 10 {
		t.Fatalf("there were never more than %d gaps", most)
	}
}
