package catalog

import (
	"bytes"
	"io"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/librados"
)

// forge makes an object of n parts, which take turns among a few small blobs.
func (e *env) forge(key string, n int) (data []byte) {
	u, refs := e.upload(key, []byte("x"))
	summary := ok(e.b.Complete(e.ctx, key, u.ID, refs, nil, nil))(e.T)
	var kinds []segment
	for i := range 7 {
		kinds = append(kinds, segment{blob{newID(), int64(i + 1), pieceSize}, strings.Repeat("=", 44)})
		e.must(e.c.cluster.do(e.ctx, pieceName(kinds[i].blob.id, 0), librados.Replace(random(uint64(i), i+1))))
	}
	var segments []segment
	for i := range n {
		segments, data = append(segments, kinds[i%7]), append(data, random(uint64(i%7), i%7+1)...)
	}
	o := ok(e.b.Get(e.ctx, key))(e.T)
	summary.Size = int64(len(data))
	e.must(e.c.cluster.do(e.ctx, o.shard,
		librados.SetOmap(summaryKeys+key, summary.encode()), librados.SetOmap(o.locator.blob.id.in(manifestKeys), encodeManifest(segments))))
	return data
}

func liveHeap() int64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.GC() // Pools take two.
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

func TestADownloadDoesNotHoldTheListOfParts(t *testing.T) {
	const downloads = 40
	e := newEnv(t)
	data := e.forge("k", MaxParts)
	before := liveHeap()
	for range downloads {
		defer ok(ok(e.b.Get(e.ctx, "k"))(t).Open(e.ctx, 0, int64(len(data))))(t).Close()
	}
	// The cluster is in this process too, so the margin is wide.
	if each := (liveHeap() - before) / downloads; each > 300<<10 {
		t.Errorf("each download holds %d KiB", each>>10)
	}
}

func TestADownloadGoesFromStretchToStretch(t *testing.T) {
	e := newEnv(t)
	data := e.forge("k", 2*stretchParts+10)
	e.holds("k", data)
	o := ok(e.b.Get(e.ctx, "k"))(t)
	parts, total, err := o.Parts(e.ctx, 7*40+1, 1)
	if want := []ObjectPart{{28*40 + 1, 2, strings.Repeat("=", 44)}}; err != nil || total != 2*stretchParts+10 || !slices.Equal(parts, want) {
		t.Fatalf("got %v of %d parts, %v", parts, total, err)
	}
	for _, off := range []int64{parts[0].Offset - 1, parts[0].Offset + 1, o.Size - 20} {
		if got := e.read(o, off, 20); !bytes.Equal(got, data[off:off+20]) {
			t.Errorf("the bytes at %d are wrong", off)
		}
	}

	c := e.open(Options{Passive: true, Patience: time.Millisecond}, nil)
	c.cluster.patience = DefaultPatience
	c.memory.listed.TryAcquire(listedParts)
	e.fails(errOf(ok(c.Bucket(bucketName, nil).Get(e.ctx, "k"))(t).Open(e.ctx, 0, 1)), ErrBusy)

	r := ok(o.Open(e.ctx, 0, o.Size))(t)
	e.must(e.c.cluster.do(e.ctx, o.shard, librados.RemoveOmap(locatorKeys+"k"), librados.RemoveOmap(o.locator.blob.id.in(manifestKeys))))
	got, err := io.ReadAll(r)
	if e.fails(err, ErrChanged); !bytes.HasPrefix(data, got) {
		t.Error("bytes came that the object never had")
	}
	e.must(r.Close())
	e.memoryIsFree()
}
