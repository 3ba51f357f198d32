package catalog

import (
	"slices"
	"testing"
)

// A change of tags alters only the stamp of the summary, which is all that an update is guarded on.
func TestAnUpdateKeepsOneThatOvertakesIt(t *testing.T) {
	e := newEnv(t)
	e.put("key", []byte("data"))
	tags, headers := []Field{{"tag", "1"}}, []Field{{"header", "2"}}
	overtaken := false
	ok(e.b.Update(e.ctx, "key", func(_ *Summary, a *Attrs) error {
		a.Headers = headers
		if overtaken {
			return nil
		}
		overtaken = true
		return errOf(e.b.Update(e.ctx, "key", func(_ *Summary, a *Attrs) error {
			a.Tags = tags
			return nil
		}))
	}))(t)
	if got := ok(e.b.Get(e.ctx, "key"))(t).Attrs; !slices.Equal(got.Tags, tags) || !slices.Equal(got.Headers, headers) {
		t.Errorf("got %+v", got)
	}
}
