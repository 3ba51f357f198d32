package osd_test

import (
	"bytes"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/osd"
	"github.com/shoal-storage/shoal/rados"
)

// A client that knows nothing of caps is held too, and its ops keep their order
// while the cap changes under them.
func TestCappedOpsWaitInOrder(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	setCap := func(value string) {
		_, err := r.Client().SetPool(r.ctx, "p", "max_bandwidth", value)
		r.check(err)
	}
	setCap("1K")
	k := r.dial(0)
	k.call(r.op(osdproto.Read, "o")) // The OSD now has the map with the cap.
	var want []byte
	const ops, size = 8, 1 << 20
	for i := range ops {
		op := r.op(osdproto.Write, "o")
		op.Tag, op.Request = uint64(i), object.Request{Client: 1, ID: uint64(i + 1), Lowest: 1}
		op.Effects, op.Data = []object.Effect{{Kind: object.AppendData, Len: size}}, buf.Buf{B: bytes.Repeat([]byte{byte(i)}, size)}
		want = append(want, op.Data.B...)
		k.send(op)
	}
	for _, next := range []string{"2K", "1K", "unlimited"} {
		if reply := k.reply(); reply.Code != rados.OK {
			t.Fatal(reply.Code)
		}
		for waits := false; !waits; {
			slow, err := r.Client().SlowOps(r.ctx, librados.OlderThan(0))
			r.check(err)
			waits = len(slow.Ops) == 1 && slow.Ops[0].WaitsFor == rados.WaitCap && slow.Ops[0].Object == "o"
		}
		setCap(next)
	}
	for range ops - 3 {
		if reply := k.reply(); reply.Code != rados.OK {
			t.Fatal(reply.Code)
		}
	}
	got, err := r.pool.Get(r.ctx, "o")
	if r.check(err); !bytes.Equal(got, want) {
		t.Error("the appends were reordered")
	}
}

// A write that stayed for hours would outlast the record that keeps it from running twice.
func TestACapDoesNotKeepAWriteForever(t *testing.T) {
	osd.SetCapPatience(t, 200*time.Millisecond)
	r := newRig(t, 1)
	_, err := r.Client().SetPool(r.ctx, "p", "max_bandwidth", "1K")
	r.check(err)
	k := r.dial(0)
	k.call(r.op(osdproto.Read, "o"))
	const size = 1 << 20
	for id := range uint64(2) {
		op := r.op(osdproto.Write, "o")
		op.Request = object.Request{Client: 1, ID: id + 1, Lowest: 1}
		op.Effects, op.Data = []object.Effect{{Kind: object.AppendData, Len: size}}, buf.Buf{B: make([]byte, size)}
		k.send(op)
	}
	for answered := 0; k.Err() == nil; {
		select {
		case <-k.replies:
			if answered++; answered == 2 {
				t.Fatal("the second write ran")
			}
		case <-k.Done():
		case <-r.ctx.Done():
			t.Fatal("the second write still waits")
		}
	}
}
