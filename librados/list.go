package librados

import (
	"context"
	"iter"
	"strings"
	"sync"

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
	onPage  func()
}

// Prefix keeps only the names or keys that start with prefix.
func Prefix(prefix string) ListOption { return func(l *listing) { l.prefix = prefix } }

// After resumes behind a name or key, which need not exist any more.
func After(last string) ListOption { return func(l *listing) { l.after, l.resumed = last, true } }

// OnPage has f called, on the goroutine that iterates, for each page that the
// cluster answers. It shows progress where many pages yield nothing.
func OnPage(f func()) ListOption { return func(l *listing) { l.onPage = f } }

func (l *listing) answered() {
	if l.onPage != nil {
		l.onPage()
	}
}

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
		if err := p.list(ctx, &l, yield); err != nil {
			yield("", p.fail("list", "", err))
		}
	}
}

// listWindow is the most PGs whose next page a listing asks for at once. The
// window starts at one, for callers that stop early.
const listWindow = 32

// namePage is a request for one page of the names in a range of hashes. The ranges
// are the PGs that the pool had when the listing began, and may since have split or merged.
type namePage struct {
	end   rados.Hash
	done  chan struct{}
	reply *osdproto.Reply
	err   error
}

func (p *Pool) list(ctx context.Context, l *listing, yield func(string, error) bool) error {
	pool := p.client.mons.Map().Pool(p.id)
	if pool == nil {
		return ErrNoPool
	}
	var asking sync.WaitGroup
	defer asking.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ask := func(after object.Key) *namePage {
		page := &namePage{end: pool.PGOf(after.Hash).End(), done: make(chan struct{})}
		asking.Go(func() {
			defer close(page.done)
			req := p.request(osdproto.List, "")
			req.Key, req.Prefix = after, l.prefix
			page.reply, page.err = p.run(ctx, &req)
		})
		return page
	}

	start := object.Key{Namespace: p.namespace}
	if l.after != "" {
		start = object.NewKey(p.namespace, l.after)
	}
	ahead := []*namePage{ask(start)} // One for each PG, in the order of hashes.
	next := pool.PGOf(start.Hash).Index() + 1
	for window := 1; len(ahead) > 0; {
		page := ahead[0]
		if <-page.done; page.err != nil {
			return page.err
		}
		l.answered()
		more := page.reply.More && page.reply.Next.Hash <= page.end
		for _, name := range page.reply.Names {
			if !more && rados.HashName(p.namespace, name) > page.end {
				break
			}
			if !yield(name, nil) {
				return nil
			}
		}
		if more {
			ahead[0] = ask(page.reply.Next)
			continue
		}
		ahead, window = ahead[1:], min(2*window, listWindow)
		for ; len(ahead) < window && next < pool.PGs(); next++ {
			ahead = append(ahead, ask(object.Key{Hash: pool.PG(next).Start, Namespace: p.namespace}))
		}
	}
	return nil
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
			l.answered()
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
