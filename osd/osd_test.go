package osd_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/internal/pg"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/osd"
	"github.com/shoal-storage/shoal/rados"
)

func (r *rig) appendOp(name, data string, id uint64) *osdproto.Op {
	op := r.op(osdproto.Write, name)
	op.Request = object.Request{Client: 1, ID: id, Lowest: 1}
	op.Effects, op.Data = []object.Effect{{Kind: object.AppendData, Len: int64(len(data))}}, buf.Buf{B: []byte(data)}
	return op
}

func TestOSDChecksOpsItself(t *testing.T) {
	r := newRig(t, 1)
	k := r.dial(0)
	for _, c := range []struct {
		name   string
		change func(*osdproto.Op)
		want   rados.Code
	}{
		{"wrong hash", func(op *osdproto.Op) { op.Key.Hash++ }, rados.Invalid},
		{"no id", func(op *osdproto.Op) { op.Request = object.Request{} }, rados.Invalid},
		{"unknown pool", func(op *osdproto.Op) { op.Pool = 99 }, rados.NoPool},
		{"past the end", func(op *osdproto.Op) { op.Effects[0].Kind, op.Effects[0].Off = object.Write, rados.MaxObject }, rados.TooLarge},
		{"a map that does not exist", func(op *osdproto.Op) { op.Epoch += 1000 }, rados.Again},
	} {
		op := r.appendOp("x", "data", 1)
		c.change(op)
		if reply := k.call(op); reply.Code != c.want || reply.Logged {
			t.Errorf("%s: got %+v, want %v", c.name, reply, c.want)
		}
	}
	if _, err := r.pool.Stat(r.ctx, "x"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("after refused writes: %v", err)
	}
}

func TestBadFrameClosesOnlyItsConnection(t *testing.T) {
	r := newRig(t, 1)
	good := r.dial(0)
	write := r.appendOp("x", "data", 1)
	prepare := pg.Encode(nil, clustermap.Of(r.Client()).PoolNamed("p").PGOf(write.Key.Hash), &pg.Prepare{Ballot: 1 << 40})
	for name, f := range map[string]wire.Frame{
		"a cut op":           {Type: osdproto.OpFrame, Head: write.Append(nil)[:9]},
		"data that is short": {Type: osdproto.OpFrame, Head: write.Append(nil), Data: buf.Buf{B: []byte("d")}},
		"an OSD's message":   {Type: osdproto.FirstPeerFrame, Head: prepare},
	} {
		k := r.dial(0)
		k.Send(f)
		k.Flush()
		select {
		case <-k.Done():
		case <-r.ctx.Done():
			t.Fatalf("%s left the connection open", name)
		}
	}
	if reply := good.call(write); reply.Code != rados.OK || reply.Info.Size != 4 {
		t.Errorf("the good connection got %+v", reply)
	}
}

func TestRepeatedWriteRunsOnceAcrossRestartsAndPrimaries(t *testing.T) {
	r := newRig(t, 3)
	repeat := func() rados.OSDID {
		for {
			m := clustermap.Of(r.Client())
			op := r.appendOp("x", "once", 1)
			primary := m.Primary(m.PoolNamed("p").PGOf(op.Key.Hash))
			if reply := r.dial(primary).call(op); reply.Logged {
				if reply.Code != rados.OK || reply.Info.Size != 4 {
					t.Fatalf("osd.%d answered %+v", primary, reply)
				}
				return primary
			}
		}
	}
	first := repeat()
	r.check(r.StopOSD(first))
	r.until("the client knows", func(*rados.Status) bool { return !clustermap.Of(r.Client()).Up(first) })
	repeat()
	r.check(r.StartOSD(r.ctx, first))
	r.check(r.Client().WaitSettled(r.ctx))
	repeat()
}

func TestClientThatDoesNotReadCostsLittleAndBlocksNobody(t *testing.T) {
	r := newRig(t, 1)
	data := bytes.Repeat([]byte("x"), 8<<20)
	r.check(r.pool.Put(r.ctx, "x", data))
	reads, others := 200, 10
	if testing.Short() {
		reads, others = 12, 2 // Still more than the OSD's memory for replies.
	}
	k, op := r.dial(0), r.op(osdproto.Read, "x")
	op.Queries = []osdproto.Query{{Kind: osdproto.GetData, Range: object.Range{Len: rados.MaxObject}}}
	for range reads {
		k.send(op)
	}
	for range others {
		got, err := r.pool.Get(r.ctx, "x")
		if err != nil || !bytes.Equal(got, data) {
			t.Fatalf("another client read %d bytes: %v", len(got), err)
		}
	}
	var mem runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&mem)
	if mem.HeapAlloc > 400<<20 {
		t.Errorf("%d MiB of heap while %d MiB of replies wait", mem.HeapAlloc>>20, reads*len(data)>>20)
	}
	for range reads {
		reply := k.reply()
		if len(reply.Data.B) != len(data) {
			t.Fatalf("got %v with %d bytes", reply.Code, len(reply.Data.B))
		}
		reply.Data.Release()
	}
}

func TestSuspendedClientIsDroppedWhenOthersNeedItsMemory(t *testing.T) {
	r := newRig(t, 1)
	data := make([]byte, 64<<20)
	r.check(r.pool.Put(r.ctx, "x", data))
	k, op := r.dial(0), r.op(osdproto.Read, "x")
	k.send(op) // Its reply blocks the test's reader, so the next one stays in the OSD.
	op.Queries = []osdproto.Query{{Kind: osdproto.GetData, Range: object.Range{Len: rados.MaxObject}}}
	k.send(op)
	for !r.logged("read nothing") {
		_, err := r.pool.Get(r.ctx, "x")
		r.check(err)
	}
	if r.logged("read nothing for 30s") {
		t.Error("the other client had to wait for the whole stall limit")
	}
}

func TestRemovedPoolReturnsItsSpaceAlsoOnAnOSDThatWasAway(t *testing.T) {
	r := newRig(t, 3)
	for i := range 16 {
		r.check(r.pool.Put(r.ctx, fmt.Sprint(i), make([]byte, 1<<20)))
	}
	used := func(holds func(int64) bool) func(*rados.Status) bool {
		return func(s *rados.Status) bool {
			all := true
			for _, o := range s.OSDs {
				all = all && o.Reporting && holds(o.Used)
			}
			return all
		}
	}
	r.until("the data is counted", used(func(n int64) bool { return n >= 16<<20 }))
	r.check(r.StopOSD(2))
	r.check(r.Client().RemovePool(r.ctx, "p"))
	r.check(r.StartOSD(r.ctx, 2))
	r.until("the space is back", used(func(n int64) bool { return n < 1<<20 }))
}

func TestOSDPastTheLogIsBackfilled(t *testing.T) {
	if testing.Short() {
		t.Skip("writes more entries than the longest log keeps")
	}
	r := newRig(t, 3, librados.PoolPGs(1))
	m := clustermap.Of(r.Client())
	order := m.Placement(m.PoolNamed("p").PG(0))
	r.check(r.pool.Put(r.ctx, "removed", []byte("stale")))
	r.check(r.StopOSD(order[0]))
	large := bytes.Repeat([]byte("0123456789"), 1<<20)
	r.check(r.pool.Put(r.ctx, "large", large))
	r.check(r.pool.Remove(r.ctx, "removed"))
	const writers, objects = 64, 640
	each := int(pg.NewConfig(0, 0).LogDegraded)/writers + 20
	errs := make(chan error, writers)
	for w := range writers {
		go func() {
			var err error
			for i := 0; i < each && err == nil; i++ {
				err = r.pool.Append(r.ctx, fmt.Sprint((w*each+i)%objects), []byte("."))
			}
			errs <- err
		}()
	}
	for range writers {
		r.check(<-errs)
	}
	r.check(r.StartOSD(r.ctx, order[0]))
	r.check(r.Client().WaitSettled(r.ctx))
	if !r.logged("backfilling") {
		t.Error("the log still reached the OSD")
	}

	// It comes first in placement, so it serves these reads.
	r.until("it leads again", func(*rados.Status) bool { return clustermap.Of(r.Client()).Primary(m.PoolNamed("p").PG(0)) == order[0] })
	got, err := r.pool.Get(r.ctx, "large")
	if err != nil || !bytes.Equal(got, large) {
		t.Errorf("the large object has %d bytes: %v", len(got), err)
	}
	total, names := 0, 0
	for name, err := range r.pool.List(r.ctx) {
		r.check(err)
		data, err := r.pool.Get(r.ctx, name)
		r.check(err)
		total, names = total+len(data), names+1
	}
	if names != objects+1 || total != len(large)+writers*each {
		t.Errorf("%d objects with %d bytes", names, total)
	}
}

func TestBadBlockIsAnErrorAndNeverData(t *testing.T) {
	r := newRig(t, 1)
	data := bytes.Repeat([]byte("a block that is easy to find\n"), 4096)
	r.check(r.pool.Put(r.ctx, "x", data))
	r.check(r.StopOSD(0))
	path := filepath.Join(r.dir, "osd.0", "block")
	device, err := os.ReadFile(path)
	r.check(err)
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	r.check(err)
	_, err = f.WriteAt([]byte("?"), int64(bytes.Index(device, data[:4096])))
	r.check(errors.Join(err, f.Close()))
	r.check(r.StartOSD(r.ctx, 0))
	if got, err := r.pool.Get(r.ctx, "x"); !errors.Is(err, rados.Corrupt) {
		t.Errorf("got %d bytes and %v", len(got), err)
	}
}

func TestStartAndFormatRefuseWhatTheyMust(t *testing.T) {
	r := newRig(t, 1)
	r.check(r.pool.Put(r.ctx, "x", []byte("kept")))
	dir := filepath.Join(r.dir, "osd.0")
	if _, err := osd.Start(r.ctx, osd.Config{Dir: dir}); err == nil || !strings.Contains(err.Error(), "in use") {
		t.Errorf("a second start: %v", err)
	}
	r.check(r.StopOSD(0))
	if err := osd.Format(osd.Config{Dir: dir}); !errors.Is(err, fs.ErrExist) {
		t.Errorf("a second format: %v", err)
	}
	block := filepath.Join(dir, "block")
	r.check(os.Rename(block, block+".away"))
	if _, err := osd.Start(r.ctx, osd.Config{Dir: dir}); err == nil || !strings.Contains(err.Error(), block) {
		t.Errorf("a start without the device: %v", err)
	}
	r.check(os.Rename(block+".away", block))
	r.check(r.StartOSD(r.ctx, 0))
	if got, err := r.pool.Get(r.ctx, "x"); string(got) != "kept" {
		t.Errorf("got %q, %v", got, err)
	}
}
