package backup

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/shoal-storage/shoal/rbd"
)

func flipped(b []byte) []byte {
	b = slices.Clone(b)
	b[len(b)-20] ^= 1
	return b
}

func TestDamageIsNamedAndLeavesNoImage(t *testing.T) {
	if testing.Short() {
		t.Skip("many cases, one after another")
	}
	w := newWorld(t)
	first := w.create("disk", 1)
	a := w.backUp("disk", nil)
	w.scribble("disk", 2)
	b := w.backUp("disk", a)
	keys := w.keys(b.ref().folder())
	middle, last, manifest := keys[1], keys[len(keys)-1], b.ref().key(manifests)
	stem := func(key string) string { return key[:strings.LastIndex(key, ".")+1] }
	other := flipped(w.get(middle))

	for _, c := range []struct {
		remove, put string
		data        []byte
		want        string
	}{
		{remove: middle, want: stem(middle) + "* is missing"},
		{remove: last, want: stem(last) + "* is missing"},
		{middle, middle, other, middle + " fails its checksum"},
		{last, last, flipped(w.get(last)), last + " fails its checksum"},
		{middle, middle, other[:100], middle + " has 100 bytes"},
		{last, last, append(w.get(last), 0), last + " has "},
		{middle, stem(middle) + sumOf(other), other, b.ref().folder() + " has a piece that is not"},
		{"", b.ref().piece(int64(len(keys)), sumOf(other)), other, "one piece too many"},
		{manifest, manifest, flipped(w.get(manifest)), manifest + " fails its checksum"},
		{manifest, manifest, w.get(manifest)[:100], manifest + " is truncated"},
		{manifest, manifest, w.get(a.ref().key(manifests)), manifest + " is the manifest of another"},
	} {
		var was []byte
		if c.remove != "" {
			was = w.get(c.remove)
			must(t, w.store.remove(w.ctx, c.remove))
		}
		if c.put != "" {
			w.put(c.put, c.data)
		}
		w.refused(w.restore(Filter{}), c.want)
		damaged := w.damaged()
		if w.refused(damaged[b.ID], c.want); len(damaged) != 1 {
			t.Errorf("%s: damaged are %v", c.want, damaged)
		}
		for opt, want := range map[*rbd.Option]int{new(rbd.Unfinished()): 0, new(rbd.ReadOnly()): 1} {
			if names, err := rbd.List(w.ctx, w.pool, *opt); err != nil || len(names) != want {
				t.Fatalf("%s: the images are %q, %v", c.want, names, err)
			}
		}
		if c.put != "" {
			must(t, w.store.remove(w.ctx, c.put))
		}
		if c.remove != "" {
			w.put(c.remove, was)
		}
	}
	w.tidy()

	// No backup builds on a chain with a gap.
	must(t, w.store.remove(w.ctx, middle))
	w.restores(Filter{Backup: a.ID}, first)
	want := w.scribble("disk", 3)
	w.backUp("disk", nil)
	w.restores(Filter{}, want)
}

func TestAnUnreadableManifestKeepsItsImagesData(t *testing.T) {
	w := newWorld(t)
	w.create("disk", 1)
	a := w.backUp("disk", nil)
	want := w.scribble("disk", 2)
	key := w.backUp("disk", a).ref().key(manifests)
	text := w.get(key)
	w.put(key, []byte(`{"sha256":[],"format":2}`))
	w.refused(w.restore(Filter{}), "has format 2")
	w.put(key, bytes.Replace(text, []byte(`"format":1`), []byte(`"format":2`), 1))
	w.refused(w.restore(Filter{}), "has format 2")
	must(t, w.remove(a))
	must(t, second(w.store.Prune(w.ctx, w.leftovers())))
	w.put(key, text)
	w.restores(Filter{}, want)
}

func TestAnAnswerThatBreaksOffIsAskedForAgain(t *testing.T) {
	w := newWorld(t)
	want := w.create("disk", 1)
	w.backUp("disk", nil)
	var asked sync.Map
	w.intercept(func(out http.ResponseWriter, r *http.Request, gateway http.Handler) {
		if _, again := asked.LoadOrStore(r.URL.Path, true); again || r.URL.RawQuery != "" {
			gateway.ServeHTTP(out, r)
			return
		}
		whole := httptest.NewRecorder()
		gateway.ServeHTTP(whole, r)
		for name, values := range whole.Header() {
			out.Header()[name] = values
		}
		_, _ = out.Write(whole.Body.Bytes()[:whole.Body.Len()/2])
	})
	w.restores(Filter{}, want)
}

// A proxy that has lost its route answers so.
func TestA404ThatIsNotTheStoresRemovesNothing(t *testing.T) {
	w := newWorld(t)
	w.create("disk", 1)
	a := w.backUp("disk", nil)
	want := w.scribble("disk", 2)
	key := w.backUp("disk", a).ref().key(manifests)
	w.intercept(func(out http.ResponseWriter, r *http.Request, gateway http.Handler) {
		if strings.HasSuffix(r.URL.Path, key) {
			http.NotFound(out, r)
		} else {
			gateway.ServeHTTP(out, r)
		}
	})
	_, _, err := w.store.Remove(w.ctx, Record{ID: a.ID, ImageID: a.Image.ID, Manifest: a})
	w.hook.Store(nil)
	w.restores(Filter{}, want)
	w.refused(err, key, "404")
}
