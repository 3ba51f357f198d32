package catalog

import (
	"bytes"
	"crypto/md5"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/librados/embedded"
)

func (e *env) readsAnyRange(key string, data []byte) {
	e.Helper()
	o := ok(e.b.Get(e.ctx, key))(e.T)
	rng := rand.New(rand.NewPCG(1, uint64(len(data))))
	for range 12 {
		off := rng.IntN(len(data) + 1)
		if rng.IntN(2) == 0 {
			off = max(off/pieceSize*pieceSize-rng.IntN(2), 0)
		}
		n := rng.IntN(len(data) - off + 1)
		r := ok(o.Open(e.ctx, int64(off), int64(n)))(e.T)
		if got := ok(io.ReadAll(r))(e.T); !bytes.Equal(got, data[off:off+n]) {
			e.Fatalf("%d bytes at %d of %d are wrong", n, off, len(data))
		}
		e.must(r.Close())
	}
}

func (e *env) memoryIsFree() {
	e.Helper()
	if len(e.c.memory.spare)+len(e.c.memory.wide) > 0 || !e.c.memory.own.TryAcquire(ownMemory) || !e.c.memory.listed.TryAcquire(listedParts) {
		e.Fatal("buffers are still claimed")
	}
	e.c.memory.own.Release(ownMemory)
	e.c.memory.listed.Release(listedParts)
}

func TestObjectsOfEverySizeComeBackWithTheirAttrs(t *testing.T) {
	e := newEnv(t)
	attrs := Attrs{[]Field{{"content-type", "text/plain"}, {"x-amz-meta-é", ""}}, []Field{{"b", "1"}, {"a", "2"}}}
	for i, size := range []int{0, 1, maxInline, maxInline + 1, pieceSize, 10*pieceSize + 7, wideBuffers*widePieceSize + 7, 5} {
		data := random(uint64(i), size)
		stored := ok(e.b.Put(e.ctx, "a//../b +%", bodyOf(data), attrs, nil))(t)
		o := ok(e.b.Get(e.ctx, "a//../b +%"))(t)
		if o.Summary != stored || o.ETag != fmt.Sprintf("%x", md5.Sum(data)) || !reflect.DeepEqual(o.Attrs, attrs) {
			t.Fatalf("stored %+v, got %+v with %+v", stored, o.Summary, o.Attrs)
		}
		e.readsAnyRange(o.Key, data)
		e.must(ok(o.Open(e.ctx, 0, o.Size))(t).Close()) // A download that is given up.
		ok(e.b.Update(e.ctx, o.Key, func(_ *Summary, a *Attrs) error { a.Tags = nil; return nil }))(t)
		if o = ok(e.b.Get(e.ctx, o.Key))(t); o.Summary != stored || o.Attrs.Tags != nil || len(o.Attrs.Headers) != 2 {
			t.Fatalf("after an update: %+v with %+v", o.Summary, o.Attrs)
		}
		e.holds(o.Key, data)
	}
	e.memoryIsFree()
	e.emptyAll()
}

func TestABadPutStoresNothing(t *testing.T) {
	e := newEnv(t)
	refused := errors.New("wrong checksum")
	for _, size := range []int{10, 3*pieceSize + 1} {
		wrong, short := bodyOf(random(1, size)), bodyOf(random(1, size))
		wrong.refuse, short.Reader = refused, io.LimitReader(short.Reader, int64(size-1))
		e.fails(errOf(e.b.Put(e.ctx, "k", wrong, Attrs{}, nil)), refused)
		e.fails(errOf(e.b.Put(e.ctx, "k", short, Attrs{}, nil)), io.ErrUnexpectedEOF)
		unread := &testBody{data: make([]byte, size)}
		e.fails(errOf(e.c.Bucket(bucketName, func(Access) bool { return false }).Put(e.ctx, "k", unread, Attrs{}, nil)), ErrDenied)
		e.fails(errOf(e.c.Bucket("other", nil).Put(e.ctx, "k", unread, Attrs{}, nil)), ErrNoBucket)
	}
	for key, want := range map[string]error{"": ErrBadKey, "a\x00": ErrBadKey, "\xff": ErrBadKey, strings.Repeat("k", MaxKey+1): ErrKeyTooLong} {
		e.fails(errOf(e.b.Put(e.ctx, key, bodyOf(nil), Attrs{}, nil)), want)
	}
	e.fails(errOf(e.b.Put(e.ctx, "k", bodyOf(nil), Attrs{Tags: []Field{{"t", strings.Repeat("v", maxAttrs)}}}, nil)), ErrAttrsTooLarge)
	if r := e.records(); len(r) > 0 {
		t.Fatalf("records are left: %v", r)
	}
	e.hasPieces(0)
	e.memoryIsFree()
}

func TestConditionalWritesFromTwoGatewaysCountExactly(t *testing.T) {
	e := newEnv(t)
	gateways := []*Catalog{e.c, e.open(Options{Passive: true}, nil)}
	counter := func(n int) []byte { return fmt.Appendf(nil, "%-*d", 10+n%2*maxInline, n) } // Tiny and large by turns.
	e.put("n", counter(0))
	lost := errors.New("precondition failed")
	var g errgroup.Group
	for i := range 6 {
		b := gateways[i%2].Bucket(bucketName, nil)
		g.Go(func() error {
			for won := 0; won < 5; {
				o, err := b.Get(e.ctx, "n")
				if err != nil {
					return err
				}
				r, err := o.Open(e.ctx, 0, 10)
				if err != nil {
					return err
				}
				text, _ := io.ReadAll(r)
				_ = r.Close()
				n, _ := strconv.Atoi(strings.TrimSpace(string(text)))
				_, err = b.Put(e.ctx, "n", bodyOf(counter(n+1)), Attrs{}, func(current *Summary) error {
					if current.ETag != o.ETag {
						return lost
					}
					return nil
				})
				if err == nil {
					won++
				} else if !errors.Is(err, lost) {
					return err
				}
				// Blind overwrites race too.
				if _, err := b.Put(e.ctx, "blind", bodyOf(counter(n)), Attrs{}, nil); err != nil {
					return err
				}
			}
			return nil
		})
	}
	e.must(g.Wait())
	e.holds("n", counter(30))
	e.emptyAll()
}

func TestCompletingAnUploadCopiesNothing(t *testing.T) {
	e := newEnv(t)
	first, skipped, last := random(1, MinPart+3), random(2, 100), random(3, pieceSize+9)
	u, refs := e.upload("k", first, skipped, last, nil)
	complete := func(refs ...PartRef) error { return errOf(e.b.Complete(e.ctx, "k", u.ID, refs, nil, nil)) }
	e.fails(complete(), ErrPartOrder)
	e.fails(complete(refs[2], refs[0]), ErrPartOrder)
	e.fails(complete(refs[0], PartRef{2, refs[0].ETag}), ErrBadPart)
	e.fails(complete(PartRef{5, refs[0].ETag}), ErrBadPart)
	e.fails(complete(refs...), ErrPartTooSmall)
	e.fails(errOf(e.b.Complete(e.ctx, "another", u.ID, refs[:1], nil, nil)), ErrNoUpload)
	e.fails(errOf(putPart(e.ctx, e.b, u, MaxParts+1, nil)), ErrPartNumber)
	if page := ok(e.b.ListParts(e.ctx, "k", u.ID, 1, 2))(t); len(page.Parts) != 2 || page.Parts[1].Number != 3 || !page.Truncated {
		t.Fatalf("the page is %+v", page)
	}

	before := e.stored("data.")
	for range 2 {
		e.must(complete(refs[0], refs[2]))
	}
	if !slices.Equal(before, e.stored("data.")) {
		t.Fatal("completing changed the data objects")
	}
	e.fails(complete(refs[0]), ErrNoUpload)
	e.fails(e.b.Abort(e.ctx, "k", u.ID), ErrNoUpload)
	e.fails(errOf(putPart(e.ctx, e.b, u, 1, last)), ErrNoUpload)
	ok(e.c.Collect(e.ctx, false))(t)
	e.hasPieces(piecesOf(len(first), len(last)))

	a, b := md5.Sum(first), md5.Sum(last)
	o := ok(e.b.Get(e.ctx, "k"))(t)
	want := []ObjectPart{{0, MinPart + 3, ""}, {MinPart + 3, pieceSize + 9, ""}}
	if parts, _, err := o.Parts(e.ctx, 0, MaxParts); err != nil || o.ETag != fmt.Sprintf("%x-2", md5.Sum(slices.Concat(a[:], b[:]))) || !slices.Equal(parts, want) {
		t.Fatalf("the object is %+v with parts %v", o.Summary, parts)
	}
	e.readsAnyRange("k", slices.Concat(first, last))
	e.emptyAll()
}

func TestTheLargestManifestFitsAnOmapValue(t *testing.T) {
	segments := slices.Repeat([]segment{{blob{newID(), MaxBody, pieceSize}, strings.Repeat("=", 44)}}, MaxParts)
	e := newEnv(t)
	e.must(e.c.cluster.do(e.ctx, "scratch", librados.SetOmap(id{}.in(manifestKeys), encodeManifest(segments))))
	if got := ok(e.c.manifest(e.ctx, "scratch", id{}))(t); !slices.Equal(got, segments) {
		t.Fatal("it came back different")
	}
}

func TestAPartThatArrivesAfterAnAbortLeavesNothing(t *testing.T) {
	e := newEnv(t)
	u, _ := e.upload("k", random(1, 2*pieceSize))
	body := bodyOf(random(2, 2*pieceSize))
	body.Reader = io.MultiReader(io.LimitReader(body.Reader, pieceSize), readerFunc(func([]byte) (int, error) {
		e.must(e.b.Abort(e.ctx, "k", u.ID))
		return 0, io.EOF
	}), body.Reader)
	e.fails(errOf(e.b.PutPart(e.ctx, "k", u.ID, 2, func(Upload) (Body, error) { return body, nil })), ErrNoUpload)
	if r := e.records(); len(r) > 0 {
		t.Fatalf("records are left: %v", r)
	}
	e.hasPieces(0)
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(b []byte) (int, error) { return f(b) }

func TestGarbageAndAbandonedUploadsGoByThemselves(t *testing.T) {
	e := newEnv(t)
	u, _ := e.upload("k", random(1, 100))
	e.put("k", random(2, 20_000))
	e.put("k", []byte("new"))
	if did := ok(e.c.Collect(e.ctx, false))(t); did != (Collected{}) {
		t.Fatalf("a sweep took what is not due: %+v", did)
	}
	b := e.open(Options{Grace: time.Millisecond, UploadExpiry: time.Millisecond}, nil).Bucket(bucketName, nil)
	for range 2 {
		ok(b.Put(e.ctx, "k", bodyOf(random(3, 20_000)), Attrs{}, nil))(t)
	}
	e.eventually("the object and the garbage within its grace are left", func() bool { return len(e.stored("data.")) == 2 })
	e.fails(errOf(e.b.Upload(e.ctx, "k", u.ID)), ErrNoUpload)
}

func TestADownloadOutlivesItsObject(t *testing.T) {
	e := newEnv(t)
	data := random(1, (readAhead+3)*pieceSize)
	e.put("k", data)
	o := ok(e.open(Options{Passive: true, Grace: time.Millisecond}, nil).Bucket(bucketName, nil).Get(e.ctx, "k"))(t)
	pinned, unlucky := ok(o.Open(e.ctx, 0, o.Size))(t), ok(o.Open(e.ctx, 0, o.Size))(t)
	e.eventually("the readers pin it", func() bool { return e.records()[pinKeys] == 1 })
	e.must(errors.Join(pinned.Close(), unlucky.Close()))

	// A pin that cannot run out during the test.
	o = ok(e.b.Get(e.ctx, "k"))(t)
	pinned, unlucky = ok(o.Open(e.ctx, 0, o.Size))(t), ok(o.Open(e.ctx, 0, o.Size))(t)
	defer pinned.Close()
	defer unlucky.Close()
	e.must(e.c.cluster.do(e.ctx, o.shard, librados.SetOmap(o.locator.blob.id.in(pinKeys), appendTime(nil, now().Add(time.Hour)))))
	e.must(e.open(Options{Passive: true, Grace: time.Nanosecond}, nil).Bucket(bucketName, nil).Delete(e.ctx, "k", nil))
	ok(e.c.Collect(e.ctx, false))(t)
	if got := ok(io.ReadAll(pinned))(t); !bytes.Equal(got, data) {
		t.Fatal("the download is wrong")
	}
	ok(e.c.Collect(e.ctx, true))(t)
	got, err := io.ReadAll(unlucky)
	if e.fails(err, ErrChanged); !bytes.HasPrefix(data, got) {
		t.Fatal("bytes came that the object never had")
	}
}

func TestALostPieceIsAnErrorAndNotZeros(t *testing.T) {
	e := newEnv(t)
	e.put("k", random(1, 20_000))
	e.must(e.c.cluster.do(e.ctx, e.stored("data.")[0], librados.Truncate(19_999)))
	if _, err := ok(e.b.Get(e.ctx, "k"))(t).Open(e.ctx, 0, 20_000); err == nil || !strings.Contains(err.Error(), "damaged") {
		t.Fatalf("got %v", err)
	}
	e.memoryIsFree()
}

func TestStreamsGoOnWhileOthersHoldEverySpareBuffer(t *testing.T) {
	e := newEnv(t)
	for range sparePieces {
		e.c.memory.spare <- struct{}{}
	}
	data := random(1, 3*pieceSize)
	e.put("k", data)
	e.holds("k", data)

	c := e.open(Options{Passive: true, Patience: time.Second}, nil)
	c.memory.own.TryAcquire(ownMemory)
	c.cluster.patience = DefaultPatience
	e.fails(errOf(c.Bucket(bucketName, nil).Put(e.ctx, "k", bodyOf(data), Attrs{}, nil)), ErrBusy)
}

func TestTinyObjectsCountAgainstAQuota(t *testing.T) {
	e := newEnv(t, librados.PoolMaxBytes(4000))
	var n atomic.Int32
	e.eventually("the quota is reached", func() bool {
		_, err := e.b.Put(e.ctx, fmt.Sprint(n.Add(1)), bodyOf(random(1, 4000)), Attrs{}, nil)
		e.must(ignoring(librados.ErrOverQuota, err))
		return err != nil
	})
	e.emptyAll()
}

func TestEveryWriteGetsTheSpaceOfWhatWasJustDeleted(t *testing.T) {
	e := newEnv(t)
	var refuseIn atomic.Int32
	c := e.open(Options{Passive: true}, func(send func() error) error {
		if refuseIn.Add(-1) == 0 {
			return librados.ErrNoSpace
		}
		return send()
	})
	b, data := c.Bucket(bucketName, nil), random(1, 20_000)
	e.put("k", nil)
	for _, story := range []struct {
		name   string
		writes []int32
		run    func(n int32) error
	}{
		{"tags", []int32{1}, func(int32) error { return errOf(b.Update(e.ctx, "k", func(*Summary, *Attrs) error { return nil })) }},
		{"bucket", []int32{1, 2, 2 + newShards}, func(n int32) error { return c.CreateBucket(e.ctx, fmt.Sprint("new", n), Access{}) }},
		{"put", []int32{1, 2, 3}, func(n int32) error { return errOf(b.Put(e.ctx, fmt.Sprint(n), bodyOf(data), Attrs{}, nil)) }},
	} {
		for _, n := range story.writes {
			// As after a long search that found nothing.
			c.chores.hurried, c.chores.hurryDue = time.Time{}, time.Now().Add(time.Hour)
			e.put("old", data)
			e.must(b.Delete(e.ctx, "old", nil))
			refuseIn.Store(n)
			if err := story.run(n); err != nil || e.records()[garbageKeys] > 0 {
				t.Errorf("%s, write %d: %v, and the records are %v", story.name, n, err, e.records())
			}
		}
	}
}

func TestAFullPoolCanBeEmptiedAndTakesWritesAgainAtOnce(t *testing.T) {
	if testing.Short() {
		t.Skip("fills a disk")
	}
	cluster := ok(embedded.Start(t.Context(), t.TempDir(), embedded.OSDs(1), embedded.OSDSize(256<<20)))(t)
	t.Cleanup(func() { _ = cluster.Close() })
	e := envOn(t, cluster, librados.PoolSize(1))
	long := strings.Repeat("k", MaxKey)
	data := random(1, 16<<20)
	done, refs := e.upload(long, data, data)
	ok(e.b.Complete(e.ctx, long, done.ID, refs, nil, nil))(t)
	open, _ := e.upload(long, slices.Repeat([][]byte{[]byte("x")}, 110)...)
	fill := func(prefix string) {
		for i, size := 0, len(data); size > maxInline; i++ {
			if _, err := e.b.Put(e.ctx, fmt.Sprint(prefix, i), bodyOf(data[:size]), Attrs{}, nil); err != nil {
				e.fails(err, librados.ErrNoSpace)
				size /= 16
			}
		}
	}
	fill("a")
	e.must(e.b.Abort(e.ctx, long, open.ID))
	e.must(e.b.Delete(e.ctx, long, nil))
	e.put("again", data) // Within the grace of what was deleted.
	e.holds("again", data)
	fill("b")
	e.emptyAll()
}
