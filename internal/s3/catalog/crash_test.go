package catalog

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/librados"
)

// A mishap is what befalls the nth write of an operation.
type mishap string

const (
	dies       mishap = "dies before"      // And makes no later write.
	unanswered mishap = "loses the answer" // As when an OSD dies; the process goes on.
	delayed    mishap = "is overtaken at"  // It times out, and arrives after a sweep.
)

// victim is a Catalog that meets a mishap.
type victim struct {
	*Catalog
	struck atomic.Bool
	mu     sync.Mutex
	late   func() error
}

func (e *env) victim(m mishap, n int32) *victim {
	v := new(victim)
	var writes atomic.Int32
	lost := fmt.Errorf("no answer: %w", librados.ErrOutcomeUnknown)
	v.Catalog = ok(open(e.pool, Options{Passive: true}, func(send func() error) error {
		at := writes.Add(1)
		if at < n || at > n && m != dies {
			return send()
		}
		v.struck.Store(true)
		switch m {
		case unanswered:
			_ = send()
		case delayed:
			v.mu.Lock()
			v.late = send
			v.mu.Unlock()
		case dies:
		}
		return lost
	}))(e.T)
	return v
}

// atEveryWrite runs a story with each mishap at each write, until one gets through untouched.
func (e *env) atEveryWrite(story func(v *victim, settle func())) {
	for _, m := range []mishap{dies, unanswered, delayed} {
		for n := int32(1); ; n++ {
			e.Logf("%s write %d", m, n)
			v := e.victim(m, n)
			story(v, func() {
				v.Close()
				ok(e.c.Collect(e.ctx, true))(e.T)
				if v.late != nil {
					_ = v.late()
					ok(e.c.Collect(e.ctx, true))(e.T)
				}
			})
			if !v.struck.Load() {
				if n == 1 {
					e.Fatal("the story made no write")
				}
				break
			}
		}
	}
}

func (e *env) hasPieces(n int) {
	e.Helper()
	if got := e.stored("data."); len(got) != n {
		e.Fatalf("%d pieces are stored, want %d; records: %v", len(got), n, e.records())
	}
	if r := e.records(); r[intentKeys]+r[garbageKeys] > 0 {
		e.Fatalf("records are left: %v", r)
	}
}

func piecesOf(sizes ...int) (n int) {
	for _, size := range sizes {
		n += (size + pieceSize - 1) / pieceSize
	}
	return n
}

func TestAPutThatIsInterruptedLeavesTheOldOrTheNewObject(t *testing.T) {
	tiny, large, other := random(1, 100), random(2, pieceSize+1), random(3, pieceSize+2)
	for name, data := range map[string][2][]byte{
		"new": {nil, large}, "overwrite": {other, large}, "grow": {tiny, large}, "shrink": {large, tiny}, "delete": {large, nil},
	} {
		t.Run(name, func(t *testing.T) {
			e, before, after := newEnv(t), data[0], data[1]
			e.atEveryWrite(func(v *victim, settle func()) {
				e.must(e.b.Delete(e.ctx, "k", nil))
				if before != nil {
					e.put("k", before)
				}
				var err error
				if b := v.Bucket(bucketName, nil); after == nil {
					err = b.Delete(e.ctx, "k", nil)
				} else {
					_, err = b.Put(e.ctx, "k", bodyOf(after), Attrs{}, nil)
				}
				if err != nil {
					e.fails(err, ErrUnavailable)
				}
				settle()
				got := e.get("k")
				if !bytes.Equal(got, after) && (err == nil || !bytes.Equal(got, before)) {
					t.Fatalf("the object has %d bytes after the answer %v", len(got), err)
				}
				if len(got) <= maxInline {
					got = nil
				}
				e.hasPieces(piecesOf(len(got)))
			})
			e.emptyAll()
		})
	}
}

// Every piece that is sent into an outage makes the client wait for as long again.
func TestAPutSendsNothingAfterAPieceHasFailed(t *testing.T) {
	e := newEnv(t)
	var writes atomic.Int32
	allSent := make(chan struct{})
	c := e.open(Options{Passive: true}, func(send func() error) error {
		switch writes.Add(1) {
		case 1: // The intent.
			return send()
		case 1 + wideBuffers:
			defer close(allSent)
			time.Sleep(20 * time.Millisecond) // For the next piece to queue up.
		default:
			<-allSent
		}
		return librados.ErrOutcomeUnknown
	})
	body := bodyOf(make([]byte, (wideBuffers+1)*widePieceSize))
	e.fails(errOf(c.Bucket(bucketName, nil).Put(e.ctx, "k", body, Attrs{}, nil)), ErrUnavailable)
	if n := writes.Load() - 1; n != wideBuffers {
		t.Fatalf("%d pieces were sent, want %d", n, wideBuffers)
	}
}

func TestAnUploadThatIsInterruptedLeavesTheOldOrTheNewObject(t *testing.T) {
	e := newEnv(t)
	old, first, last := random(1, 20_000), random(2, 30_000), random(3, pieceSize+5)
	e.atEveryWrite(func(v *victim, settle func()) {
		e.put("k", old)
		u, _ := e.upload("k", first, first)
		b := v.Bucket(bucketName, nil)
		ref, err := putPart(e.ctx, b, u, 2, last)
		if err == nil {
			_, err = b.Complete(e.ctx, "k", u.ID, []PartRef{ref}, nil, nil)
		}
		settle()
		if got := e.get("k"); !bytes.Equal(got, last) {
			if err == nil || !bytes.Equal(got, old) {
				t.Fatalf("the object has %d bytes after the answer %v", len(got), err)
			}
			parts := ok(e.b.ListParts(e.ctx, "k", u.ID, 0, 10))(t).Parts
			e.hasPieces(piecesOf(len(old), int(parts[0].Size), int(parts[1].Size)))
			ref = ok(putPart(e.ctx, e.b, u, 2, last))(t)
		}
		// The client tries again, on another gateway.
		ok(e.b.Complete(e.ctx, "k", u.ID, []PartRef{ref}, nil, nil))(t)
		ok(e.c.Collect(e.ctx, true))(t)
		e.holds("k", last)
		e.hasPieces(piecesOf(len(last)))
	})
	e.emptyAll()
}

func TestAnAbortOrASweepThatIsInterruptedIsFinishedByTheNext(t *testing.T) {
	e := newEnv(t)
	kept := random(1, 20_000)
	e.put("kept", kept)
	e.atEveryWrite(func(v *victim, settle func()) {
		u, _ := e.upload("k", random(2, 10_000))
		dead := e.victim(dies, 3) // After its intent and its piece.
		e.fails(errOf(dead.Bucket(bucketName, nil).Put(e.ctx, "k", bodyOf(kept), Attrs{}, nil)), ErrUnavailable)
		dead.Close()
		e.c.retireWriter() // A sweep would wait for its sign of life.
		_ = v.Bucket(bucketName, nil).Abort(e.ctx, "k", u.ID)
		_, _ = v.Collect(e.ctx, true)
		settle()
		e.must(ignoring(ErrNoUpload, e.b.Abort(e.ctx, "k", u.ID)))
		e.hasPieces(1)
		e.holds("kept", kept)
	})
	e.emptyAll()
}

func TestABucketIsWholeOrAbsentWhereverItsMakerStops(t *testing.T) {
	if testing.Short() {
		t.Skip("a hundred buckets")
	}
	e := newEnv(t)
	e.must(e.b.Remove(e.ctx))
	e.atEveryWrite(func(v *victim, settle func()) {
		err := v.CreateBucket(e.ctx, bucketName, Access{})
		settle()
		if _, absent := e.b.Info(e.ctx); absent == nil {
			ok(e.b.List(e.ctx, ListQuery{Limit: 1}))(t)
		} else if err == nil || !errors.Is(absent, ErrNoBucket) {
			t.Fatalf("after the answer %v: %v", err, absent)
		}
		e.emptyAll()
	})
}

func TestADeletionWhoseMakerDiedIsCalledOff(t *testing.T) {
	e := newEnv(t)
	e.put("k", nil) // The record is now cached.
	e.must(e.b.Delete(e.ctx, "k", nil))
	v := e.victim(dies, 2+newShards) // All is sealed.
	e.fails(v.Bucket(bucketName, nil).Remove(e.ctx), ErrUnavailable)
	v.Close()
	for i := range 40 {
		e.put(fmt.Sprint(i), []byte("x"))
	}
	if n := len(ok(e.b.List(e.ctx, ListQuery{Limit: 100}))(t).Objects); n != 40 {
		t.Fatalf("%d objects are listed", n)
	}
	e.emptyAll()
}

// A process that is gone renews no lock. One that is frozen looks the same, and then goes on.
func TestAFrozenWriterCannotCommitWhatWasClearedAway(t *testing.T) {
	e := newEnv(t)
	old := random(1, 20_000)
	for frozenAt := int32(2); frozenAt <= 3; frozenAt++ { // Its piece, and its commit.
		e.must(e.b.Delete(e.ctx, "k", nil))
		e.put("other", old)
		var writes atomic.Int32
		var c *Catalog
		c = e.open(Options{Passive: true}, func(send func() error) error {
			if writes.Add(1) == frozenAt {
				w := c.writers.current
				if err := e.c.cluster.pool.BreakLock(e.ctx, writerLock(w.id), w.session()); err != nil {
					t.Error(err)
				}
				if did, err := e.c.Collect(e.ctx, true); err != nil || did.Writes != 1 {
					t.Errorf("the sweep did %+v, %v", did, err)
				}
			}
			return send()
		})
		b := c.Bucket(bucketName, nil)
		e.fails(errOf(b.Put(e.ctx, "k", bodyOf(old), Attrs{}, nil)), ErrUnavailable)
		e.holds("k", nil)
		e.hasPieces(1)
		e.eventually("it writes again", func() bool { return errOf(b.Put(e.ctx, "k", bodyOf(old), Attrs{}, nil)) == nil })
		e.holds("k", old)
	}
}

func TestASweepLeavesALiveWriterAloneAndWaitsOutADeadOne(t *testing.T) {
	e := newEnv(t)
	client := ok(librados.Connect(e.ctx, e.cluster.ConfPath()))(t)
	defer client.Close()
	data := random(1, 20_000)
	var writes atomic.Int32
	var did []Collected
	c := ok(open(ok(client.Pool(e.ctx, e.pool.Name()))(t), Options{Passive: true, WriterTTL: 3 * time.Second}, func(send func() error) error {
		if at := writes.Add(1); at == 3 || at == 6 { // Each commit.
			if at == 6 {
				_ = client.Close()
			}
			collected, err := e.c.Collect(e.ctx, true)
			if did = append(did, collected); err != nil {
				t.Error(err)
			}
		}
		return send()
	}))(t)
	defer c.Close()
	ok(c.Bucket(bucketName, nil).Put(e.ctx, "live", bodyOf(data), Attrs{}, nil))(t)
	e.fails(errOf(c.Bucket(bucketName, nil).Put(e.ctx, "dead", bodyOf(data), Attrs{}, nil)), librados.ErrClosed)
	if want := []Collected{{}, {Bytes: 20_000, Writes: 1}}; !slices.Equal(did, want) {
		t.Fatalf("the sweeps did %+v", did)
	}
	e.holds("live", data)
	e.hasPieces(1)
}
