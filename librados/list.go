package librados

import (
	"context"
	"iter"
	"strings"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/rados"
)

// A ListOption narrows what List or Omap yields.
type ListOption func(*listing)

type listing struct {
	prefix  string
	after   string
	resumed bool
}

// Prefix keeps only the names or keys that start with prefix.
func Prefix(prefix string) ListOption { return func(l *listing) { l.prefix = prefix } }

// After resumes behind a name or key, which need not exist any more.
func After(last string) ListOption { return func(l *listing) { l.after, l.resumed = last, true } }

func newListing(opts []ListOption) (l listing) {
	for _, opt := range opts {
		opt(&l)
	}
	return l
}

// List yields the names of the objects, in the order of their hashes. That order
// never changes, so After resumes a listing at any later time, in any client.
// An object that exists throughout comes exactly once. An error is the last
// thing yielded.
func (p *Pool) List(ctx context.Context, opts ...ListOption) iter.Seq2[string, error] {
	l := newListing(opts)
	return func(yield func(string, error) bool) {
		req := p.request(osdproto.List, l.after)
		if req.Prefix = l.prefix; l.after == "" {
			req.Key.Hash = 0
		}
		for {
			pool := p.client.Map().Pool(p.id)
			reply, err := p.run(ctx, &req)
			if err == nil && pool == nil {
				err = ErrNoPool
			}
			if err != nil {
				yield("", p.fail("list", "", err))
				return
			}
			for _, name := range reply.Names {
				if !yield(name, nil) {
					return
				}
			}
			switch end := pool.PGOf(req.Key.Hash).End(); {
			case reply.More:
				req.Key = reply.Next
			case end == ^rados.Hash(0):
				return
			default:
				req.Key = object.Key{Hash: end + 1, Namespace: p.namespace}
			}
		}
	}
}

// The first page of an omap is small, for callers that stop early.
const firstOmapPage, largestOmapPage = 256, 16384

// Omap yields the entries of an object's omap, in the order of their keys' bytes.
// It reads a page at a time, so a key that is changed meanwhile may show either
// state. An error is the last thing yielded.
func (p *Pool) Omap(ctx context.Context, name string, opts ...ListOption) iter.Seq2[Entry, error] {
	l := newListing(opts)
	return func(yield func(Entry, error) bool) {
		from, to := l.prefix, prefixEnd(l.prefix)
		if l.resumed {
			from = max(from, l.after+"\x00")
		}
		for limit := firstOmapPage; ; limit = min(4*limit, largestOmapPage) {
			var page Page
			if _, err := p.query(ctx, "list omap of", name, ReadOmapRange(&page, from, to, limit)); err != nil {
				yield(Entry{}, err)
				return
			}
			for _, e := range page.Entries {
				if !yield(e, nil) {
					return
				}
			}
			if !page.More || len(page.Entries) == 0 {
				return
			}
			from = page.Entries[len(page.Entries)-1].Key + "\x00"
		}
	}
}

// prefixEnd returns the least key above all that start with prefix, or "" if
// there is none.
func prefixEnd(prefix string) string {
	for strings.HasSuffix(prefix, "\xff") {
		prefix = prefix[:len(prefix)-1]
	}
	if prefix == "" {
		return ""
	}
	end := []byte(prefix)
	end[len(end)-1]++
	return string(end)
}
