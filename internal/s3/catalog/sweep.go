package catalog

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"time"

	"github.com/shoal-storage/shoal/internal/sleep"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

// Collected says what a collection did.
type Collected struct {
	Bytes   int64 `json:"bytes"`   // Of data that it freed, counting one copy.
	Writes  int   `json:"writes"`  // That dead gateways had left unfinished.
	Uploads int   `json:"uploads"` // That had expired, or whose bucket was deleted.
}

// Collect frees what nothing needs, in all buckets. It waits up to a WriterTTL for each
// gateway that died after it had written. With skipGrace, downloads of objects that were
// replaced or deleted fail. It goes on past errors, and returns the first.
//
// A Catalog that is not passive does this by itself.
func (c *Catalog) Collect(ctx context.Context, skipGrace bool) (Collected, error) {
	s := sweep{c: c, hurry: skipGrace}
	err := s.run(ctx)
	return s.report, err
}

func (c *Catalog) sweepOften() {
	for {
		s := sweep{c: c}
		start := time.Now()
		if err := s.run(c.life); err != nil && c.life.Err() == nil {
			c.opts.Logger.Warn("the search for garbage was incomplete; will try again", "err", err)
		}
		// However many buckets there are, the search takes a small share of the time.
		work := min(time.Since(start)-s.waited, 6*time.Minute)
		if sleep.For(c.life, max(c.opts.Grace, time.Second, 10*work)) != nil {
			return
		}
	}
}

// sweep is one pass over all shards.
type sweep struct {
	c           *Catalog
	hurry       bool
	garbageOnly bool

	mu     sync.Mutex
	report Collected
	err    error

	asking sync.Mutex
	ended  map[id]bool
	waited time.Duration // For writers' signs of life.
}

func (s *sweep) note(add Collected, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.report.Bytes += add.Bytes
	s.report.Writes += add.Writes
	s.report.Uploads += add.Uploads
	if s.err == nil {
		s.err = err
	}
}

func (s *sweep) run(ctx context.Context) error {
	s.ended = map[id]bool{}
	for keys, visit := range map[string]func(context.Context, librados.Entry) error{bucketKeys: s.bucket, remnantKeys: s.remnant} {
		for e, err := range s.c.cluster.scan(ctx, directory, keys, past(keys)) {
			if err == nil {
				err = visit(ctx, e)
			}
			if s.note(Collected{}, err); ctx.Err() != nil {
				return ctx.Err()
			}
		}
	}
	if !s.garbageOnly && s.c.cluster.pool.CheckWrite() == nil {
		s.note(Collected{}, s.clearWriters(ctx))
	}
	return s.err
}

func (s *sweep) bucket(ctx context.Context, e librados.Entry) error {
	name := e.Key[len(bucketKeys):]
	r, err := decodeBucket(e.Value)
	if err == nil && !r.Sealing && !s.garbageOnly { // Finishes a change of access whose maker died.
		err = ignoring(fs.ErrNotExist, s.c.raise(ctx, r))
	}
	if r != nil {
		err = errors.Join(err, r.eachShard(func(sh shard) error { return s.shard(ctx, sh.name, s.c.opts.UploadExpiry) }))
	}
	if err != nil {
		return fmt.Errorf("bucket %s: %w", name, err)
	}
	return nil
}

// remnant empties the shards that no bucket has, and removes them when that is done.
func (s *sweep) remnant(ctx context.Context, e librados.Entry) error {
	left, err := decode("remnant", e.Value, readRemnant)
	if err != nil {
		return err
	}
	if left.session != 0 {
		if s.garbageOnly {
			return nil
		}
		if ended, err := s.hasEnded(ctx, left.writer, left.session); !ended {
			return err
		}
		// Only a read that follows the fence shows for sure that it never became a bucket.
		if values, err := s.c.cluster.get(ctx, directory, e.Key); len(values) == 0 {
			return err
		}
	}
	r := bucketRecord{ID: left.bucket, Shards: left.shards}
	err = r.eachShard(func(sh shard) error {
		if err := s.shard(ctx, sh.name, 0); err != nil {
			return err
		}
		var ch change
		ch.require(librados.IfOmapEmpty("", ""), ErrNotEmpty)
		ch.add(librados.Remove())
		return ignoring(fs.ErrNotExist, s.c.cluster.apply(ctx, sh.name, &ch))
	})
	if err != nil {
		return ignoring(ErrNotEmpty, err)
	}
	return s.c.cluster.do(ctx, directory, librados.RemoveOmap(e.Key), librados.UseReserve())
}

func (s *sweep) shard(ctx context.Context, shard string, expiry time.Duration) error {
	// One read tells that there is nothing to do, which is the rule.
	var intents, uploads, trash, pins librados.Page
	first := func(page *librados.Page, keys string) librados.Query {
		return librados.ReadOmapRange(page, keys, past(keys), 1)
	}
	err := s.c.cluster.read(ctx, shard, first(&intents, intentKeys), first(&uploads, activityKeys), first(&trash, garbageKeys), first(&pins, pinKeys))
	if err != nil {
		return ignoring(fs.ErrNotExist, err)
	}
	if len(uploads.Entries) > 0 && !s.garbageOnly {
		err = s.expireUploads(ctx, shard, expiry)
	}
	if len(uploads.Entries)+len(trash.Entries)+len(pins.Entries) > 0 {
		freed, next, err := s.c.freeDue(ctx, shard, s.hurry)
		s.note(Collected{Bytes: freed}, err)
		s.c.chores.add(shard, next)
	}
	if len(intents.Entries) > 0 && !s.garbageOnly {
		err = errors.Join(err, s.clearIntents(ctx, shard))
	}
	return err
}

func (s *sweep) expireUploads(ctx context.Context, shard string, expiry time.Duration) error {
	for e, err := range s.c.cluster.scan(ctx, shard, activityKeys, past(activityKeys)) {
		if err != nil {
			return err
		}
		a, err := decode("upload", e.Value, readActivity)
		if err != nil || expiry > 0 && time.Since(a.last) < expiry {
			s.note(Collected{}, err)
			continue
		}
		var upload id
		copy(upload[:], e.Key[len(activityKeys):])
		var ch change
		ch.expect(e.Key, e.Value, errRaced)
		abandon(&ch, a.key, upload)
		if err := s.c.cluster.apply(ctx, shard, &ch); err == nil {
			s.note(Collected{Uploads: 1}, nil)
		} else if !errors.Is(err, errRaced) {
			return err
		}
	}
	return nil
}

func (s *sweep) clearIntents(ctx context.Context, shard string) error {
	for e, err := range s.c.cluster.scan(ctx, shard, intentKeys, past(intentKeys)) {
		if err != nil {
			return err
		}
		in, err := decode("intent", e.Value, readIntent)
		ended := false
		if err == nil {
			ended, err = s.hasEnded(ctx, in.writer, in.session)
		}
		if !ended {
			s.note(Collected{}, err)
			continue
		}
		// The intent first loses its value, after which no commit can claim it. It does not
		// become plain garbage, since only who knows of the fence may remove the pieces.
		var ch change
		ch.expect(e.Key, e.Value, errRaced)
		in.condemned = true
		ch.set(e.Key, in.encode())
		ch.add(librados.UseReserve())
		if err := s.c.cluster.apply(ctx, shard, &ch); errors.Is(err, errRaced) {
			continue
		} else if err != nil {
			return err
		}
		freed, err := s.c.removePieces(ctx, in.blob)
		if err == nil {
			err = ignoring(fs.ErrNotExist, s.c.cluster.do(ctx, shard, librados.IfExists(), librados.RemoveOmap(e.Key), librados.UseReserve()))
		}
		if err != nil {
			return err
		}
		s.note(Collected{Bytes: freed, Writes: 1}, nil)
	}
	return nil
}

// hasEnded asks about each writer once.
func (s *sweep) hasEnded(ctx context.Context, writer id, session rados.SessionID) (ended bool, err error) {
	s.asking.Lock()
	defer s.asking.Unlock()
	ended, known := s.ended[writer]
	if !known {
		start := time.Now()
		ended, err = s.c.ended(ctx, writer, session)
		s.ended[writer] = ended
		s.waited += time.Since(start)
	}
	return ended, err
}
