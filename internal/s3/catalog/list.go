package catalog

import (
	"context"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-storage/shoal/librados"
)

// ListQuery selects a page of a listing.
type ListQuery struct {
	Prefix    string
	Delimiter string
	After     string // Only keys and common prefixes above it are listed.
	Limit     int    // Of both together. More than MaxListPage counts as that.
}

// Listing is a page of objects, in the order of their keys' bytes.
type Listing struct {
	Objects   []Summary
	Prefixes  []string
	Truncated bool
	Last      string // The last key or prefix, which is the After of the next page.
}

// List shows every write that was done before the call.
func (b Bucket) List(ctx context.Context, q ListQuery) (page Listing, err error) {
	err = b.with(ctx, func(r *bucketRecord) (err error) {
		page, err = b.c.list(ctx, r, q)
		return err
	})
	return page, err
}

func (c *Catalog) list(ctx context.Context, r *bucketRecord, q ListQuery) (page Listing, err error) {
	page.Prefixes, page.Last, page.Truncated, err = c.walk(ctx, r, summaryKeys, q, "\x00", func(key, _ string, value []byte) error {
		s, err := decodeSummary(key, value)
		page.Objects = append(page.Objects, s)
		return err
	})
	return page, err
}

// clip shortens a bound that no key is long enough to tell from the whole.
func clip(bound string) string { return bound[:min(len(bound), MaxKey+1)] }

// group returns the common prefix that stands for a key, if any.
func (q ListQuery) group(key string) (string, bool) {
	rest, ok := strings.CutPrefix(key, q.Prefix)
	i := strings.Index(rest, q.Delimiter)
	if !ok || q.Delimiter == "" || i < 0 {
		return "", false
	}
	return key[:len(q.Prefix)+i+len(q.Delimiter)], true
}

// walk lists one range of all shards, whose keys are an object's key and perhaps a zero
// byte and a suffix. It starts at q.After+resume, and has visit take what no common
// prefix stands for.
func (c *Catalog) walk(ctx context.Context, r *bucketRecord, keys string, q ListQuery, resume string,
	visit func(key, suffix string, value []byte) error,
) (prefixes []string, last string, truncated bool, err error) {
	q.Prefix, q.After, q.Limit = clip(q.Prefix), clip(q.After), min(q.Limit, MaxListPage)
	if q.Limit <= 0 || strings.Contains(q.Prefix, "\x00") {
		return nil, "", false, c.cluster.readShard(ctx, r.shard(0))
	}
	m := newMerger(c.cluster, r, keys+q.Prefix)
	if group, ok := q.group(q.After); ok {
		m.seek(past(keys + group))
	} else if q.After != "" {
		m.seek(keys + q.After + resume)
	}
	for n := 0; ; n++ {
		e, ok, err := m.next(ctx, q.Limit-n+1)
		if err != nil || !ok || n == q.Limit {
			return prefixes, last, ok, err
		}
		key, suffix, _ := strings.Cut(e.Key[len(keys):], "\x00")
		if group, ok := q.group(key); ok {
			prefixes, last = append(prefixes, group), group
			m.seek(past(keys + group))
			continue
		}
		last = key
		if err := visit(key, suffix, e.Value); err != nil {
			return nil, "", false, err
		}
	}
}

// merger reads a range of all of a bucket's shards in order.
type merger struct {
	cluster cluster
	to      string
	cursors []cursor
	// Of the entries that were fetched, how many were taken and how many passed over.
	taken, skipped int
}

type cursor struct {
	shard   shard
	entries []librados.Entry
	from    string // Where the next fetch starts.
	ended   bool
}

func newMerger(c cluster, r *bucketRecord, prefix string) *merger {
	m := &merger{cluster: c, to: past(prefix), cursors: make([]cursor, r.Shards)}
	for n := range m.cursors {
		m.cursors[n] = cursor{shard: r.shard(n), from: prefix}
	}
	return m
}

// seek passes over all that is below key.
func (m *merger) seek(key string) {
	for i := range m.cursors {
		c := &m.cursors[i]
		for len(c.entries) > 0 && c.entries[0].Key < key {
			c.entries = c.entries[1:]
			m.skipped++
		}
		c.from = max(c.from, key)
	}
}

// next takes the least entry. wanted is how many more the caller expects to take.
func (m *merger) next(ctx context.Context, wanted int) (e librados.Entry, ok bool, err error) {
	if err := m.refill(ctx, wanted); err != nil {
		return e, false, err
	}
	var least *cursor
	for i := range m.cursors {
		if c := &m.cursors[i]; len(c.entries) > 0 && (least == nil || c.entries[0].Key < least.entries[0].Key) {
			least = c
		}
	}
	if least == nil {
		return e, false, nil
	}
	e, least.entries = least.entries[0], least.entries[1:]
	m.taken++
	return e, true, nil
}

func (m *merger) refill(ctx context.Context, wanted int) error {
	// A shard's fair share and a little. Asking the odd one again is cheaper than asking all for more.
	batch := min(wanted, wanted/len(m.cursors)+12)
	if m.skipped > m.taken*len(m.cursors)*4 { // Under large common prefixes, most would be read in vain.
		batch = min(batch, 4)
	}
	var g *errgroup.Group
	for i := range m.cursors {
		c := &m.cursors[i]
		if len(c.entries) > 0 || c.ended {
			continue
		}
		if g == nil {
			g = new(errgroup.Group)
			g.SetLimit(newShards)
		}
		g.Go(func() error {
			var page librados.Page
			var queries []librados.ReadOption
			if c.from < m.to { // Otherwise the read only checks the generation.
				queries = append(queries, librados.ReadOmapRange(&page, c.from, m.to, batch))
			}
			if err := m.cluster.readShard(ctx, c.shard, queries...); err != nil {
				return err
			}
			c.entries, c.ended = page.Entries, !page.More || len(page.Entries) == 0
			if len(c.entries) > 0 {
				c.from = c.entries[len(c.entries)-1].Key + "\x00"
			}
			return nil
		})
	}
	if g == nil {
		return nil
	}
	return g.Wait()
}
