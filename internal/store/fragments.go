package store

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/sleep"
	"github.com/shoal-storage/shoal/internal/store/alloc"
	"github.com/shoal-storage/shoal/internal/store/extmap"
	"github.com/shoal-storage/shoal/rados"
)

const (
	// mergeDelay lets a run of small writes finish its block before it is merged.
	mergeDelay = 50 * time.Millisecond
	// mergeBatch is how many shards share one round of reads and one flush.
	mergeBatch = 32
)

// mergeTask names a shard whose fragments are due to become blocks. It names no
// PG, since that may split or merge at any step.
type mergeTask struct {
	pool  rados.PoolID
	key   object.Key
	shard int
}

// mergedBlock is the bytes of a block, and the hash of its object.
type mergedBlock struct {
	hash  rados.Hash
	bytes []byte
}

// mergeQueue is not durable. A shard that a restart or a full disk drops from it
// stays correct, and is queued again by its next write.
type mergeQueue struct {
	bytes atomic.Int64
	wake  chan struct{}

	mu     sync.Mutex
	order  []mergeTask
	queued map[mergeTask]int // The bytes that each accounts for.
}

func (q *mergeQueue) add(t mergeTask, bytes int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	before, ok := q.queued[t]
	if !ok {
		q.order = append(q.order, t)
		signal(q.wake)
	}
	q.queued[t] = max(before, bytes)
	q.bytes.Add(int64(q.queued[t] - before))
}

func (q *mergeQueue) take() []mergeTask {
	q.mu.Lock()
	defer q.mu.Unlock()
	tasks := slices.Clone(q.order[:min(len(q.order), mergeBatch)])
	clear(q.order[:len(tasks)])
	if q.order = q.order[len(tasks):]; len(q.order) > 0 {
		signal(q.wake)
	}
	for _, t := range tasks {
		q.bytes.Add(-int64(q.queued[t]))
		delete(q.queued, t)
	}
	return tasks
}

func (q *mergeQueue) backlog() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.order)
}

func (s *Store) mergeLoop() {
	for {
		select {
		case <-s.merges.wake:
		case <-s.choresCtx.Done():
			return
		}
		if s.merges.backlog() < mergeBatch && s.merges.bytes.Load() <= s.budget.fragments/2 && !sleep.Whole(s.choresCtx, mergeDelay) {
			return
		}
		tasks := s.merges.take()
		s.announce()
		if s.merge(tasks) != nil {
			return
		}
	}
}

// merging is the blocks of a shard that have fragments over them.
type merging struct {
	mergeTask
	blocks []int
	addrs  []uint64
	// pin outlasts the read, so that an unchanged address means unchanged bytes.
	pin    alloc.Pin
	copied object.Ticket // The blocks are on the device once this is durable.
	plan   *reading
	bytes  buf.Buf
	err    error
}

// merge reads with no lock held, and commits only the blocks that have not been
// replaced meanwhile. Its error is that of a store that is stopping.
func (s *Store) merge(tasks []mergeTask) error {
	var all []*merging
	var wait object.Ticket
	for _, t := range tasks {
		if m := t.begin(s); m != nil {
			defer s.free.Unpin(&m.pin)
			defer m.bytes.Release()
			all, wait = append(all, m), max(wait, m.copied)
		}
	}
	if err := s.awaitDurable(s.choresCtx, wait); err != nil {
		for _, m := range all {
			m.plan.Release()
		}
		return err
	}
	var reads sync.WaitGroup
	reads.Add(len(all))
	for _, m := range all {
		m.plan.Fill(m.bytes, func(err error) {
			m.err = err
			reads.Done()
		})
	}
	reads.Wait()
	for _, m := range all {
		wait = max(wait, m.commit(s))
	}
	if err := s.awaitDurable(s.choresCtx, wait); err != nil {
		return err
	}
	for _, m := range all {
		m.forget(s)
	}
	return nil
}

// forget drops the PG's merged blocks, if they are all on the device.
func (t mergeTask) forget(s *Store) {
	p := s.lockHolder(t.pool, t.key.Hash)
	defer p.mu.Unlock()
	if p.store.isDurable(p.lastMerge) {
		p.merged = nil
	}
}

// load needs the PG's lock.
func (t mergeTask) load(p *pg) *extmap.Shard {
	n, shard := p.node(t.key), &extmap.Shard{}
	p.loadShard(&n, t.shard, shard)
	return shard
}

// begin returns nil if the shard no longer needs merging.
func (t mergeTask) begin(s *Store) *merging {
	p := s.lockHolder(t.pool, t.key.Hash)
	defer p.mu.Unlock()
	shard := t.load(p)
	if shard.Excess() == 0 {
		return nil
	}
	m := &merging{mergeTask: t, copied: p.lastCopy}
	for _, f := range shard.Fragments {
		if number := f.Off / blockSize; shard.Blocks[number].Addr != extmap.LostAddr {
			m.blocks = append(m.blocks, number)
		}
	}
	m.blocks = slices.Compact(m.blocks)
	m.bytes, m.plan = buf.Get(len(m.blocks)*blockSize), p.store.newReading(int64(len(m.blocks))*blockSize)
	for i, number := range m.blocks {
		b := shard.Blocks[number]
		if m.addrs = append(m.addrs, b.Addr); b.Addr == 0 {
			m.plan.addPatch(i*blockSize, blockSize, nil)
		} else {
			m.plan.addBlock(i*blockSize, blockSize, 0, b)
		}
	}
	m.pin.Extents = m.plan.hold().pin.Extents
	p.store.free.Pin(&m.pin)
	return m
}

// sound reports whether the block at index i was read intact. One that was not
// keeps its fragments and its checksum, so that reads go on reporting it. If only
// such blocks are left, nothing is logged, and so the shard is not queued again.
func (m *merging) sound(i int) bool {
	bad, ok := errors.AsType[*object.BadBlocks](m.err)
	if !ok {
		return m.err == nil
	}
	off := int64(i) * blockSize
	return !slices.ContainsFunc(bad.Ranges, func(r object.Range) bool { return r.Off <= off && off < r.End() })
}

// commit lays today's fragments over the blocks that were read, so a stream of
// small writes cannot starve it. It returns zero if it logged nothing.
func (m *merging) commit(s *Store) object.Ticket {
	p := s.lockHolder(m.pool, m.key.Hash)
	defer p.mu.Unlock()
	shard, r := m.load(p), &record{kind: kindMerge, key: m.key, shard: m.shard, data: &payload{}}
	var blocks [][]byte
	for i, number := range m.blocks {
		over := shard.Overlapping(number*blockSize, (number+1)*blockSize)
		if shard.Blocks[number].Addr != m.addrs[i] || len(over) == 0 || !m.sound(i) {
			continue
		}
		// Readers may hold it for any time, so it is the collector's.
		block := buf.Aligned(blockSize)
		copy(block, m.bytes.B[i*blockSize:])
		for _, f := range over {
			f.CopyTo(block[f.Off%blockSize:])
		}
		r.data.addBlocks(buf.Buf{B: block})
		r.mask, blocks = r.mask|1<<number, append(blocks, block)
	}
	if r.mask == 0 {
		return 0
	}
	t, err := p.submit(r, claimRoom)
	if err != nil {
		return 0
	}
	if p.lastMerge = t; p.merged == nil {
		p.merged = map[uint64]mergedBlock{}
	}
	c := cursor{payload: r.data}
	for _, block := range blocks {
		p.merged[c.nextBlock().Addr] = mergedBlock{m.key.Hash, block}
	}
	return t
}

func (p *pg) replaceBlocks(k object.Key, shard int, mask uint64, data *payload) {
	ed, c := p.edit(k, p.node(k)), cursor{payload: data}
	for _, number := range blocksIn(mask) {
		ed.setBlock(int64(shard)*extmap.Size+int64(number)*blockSize, c.nextBlock())
	}
	p.putRow(k, ed.finish())
}
