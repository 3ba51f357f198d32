package poolprop

import (
	"cmp"
	"errors"
	"testing"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/rados"
)

// FuzzParse checks that a value is either refused as invalid, or reads back as one that means the same.
func FuzzParse(f *testing.F) {
	for _, seed := range [][2]string{
		{"size", " 3\r\n"}, {"min-size", "0"}, {"ack", "ALL"}, {"max_bytes", "1.5G"}, {"max-bytes", "none"}, {"max_bytes", "0G"},
		{"max_objects", "-1"}, {"max_objects", "12"}, {"autoscale", "yes"}, {"pgs", "auto"}, {"rule", "\x1b"}, {"pg_num", "8"},
	} {
		f.Add(seed[0], seed[1])
	}
	set := func(name, value string) (p clustermap.Pool, err error) {
		req, err := Parse(name, value)
		return clustermap.Pool{
			Size: *cmp.Or(req.Size, &p.Size), MinSize: *cmp.Or(req.MinSize, &p.MinSize), Ack: *cmp.Or(req.Ack, &p.Ack), Rule: *cmp.Or(req.Rule, &p.Rule),
			Autoscale: *cmp.Or(req.Autoscale, &p.Autoscale), MaxBytes: *cmp.Or(req.MaxBytes, &p.MaxBytes), MaxObjects: *cmp.Or(req.MaxObjects, &p.MaxObjects),
		}, err
	}
	f.Fuzz(func(t *testing.T, name, value string) {
		pool, err := set(name, value)
		if err != nil {
			if !errors.Is(err, rados.Invalid) {
				t.Fatal(err)
			}
			return
		}
		p, _ := Find(name)
		if again, err := set(name, p.Get(&pool)); err != nil || again != pool && p.Name != "pgs" || min(pool.MaxBytes, pool.MaxObjects) < 0 {
			t.Fatalf("%+v reads back as %+v, %v", pool, again, err)
		}
	})
}
