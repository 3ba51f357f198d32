package osdclient

import (
	"bytes"
	"context"
	"errors"
	"testing"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

type outcome struct {
	reply *osdproto.Reply
	err   error
}

func startRead(ctx context.Context, c *Client, into []byte) <-chan outcome {
	done := make(chan outcome, 1)
	go func() {
		reply, err := c.Do(ctx, &Request{Op: osdproto.Op{Kind: osdproto.Read, Pool: 1, Key: object.NewKey("", "x")}, Into: into})
		done <- outcome{reply, err}
	}()
	return done
}

func (r received) replyHead(size int) []byte {
	return (&osdproto.Reply{Tag: r.Tag, Answers: []osdproto.Answer{{Len: int64(size)}}}).Append(nil)
}

func (r received) answer(data []byte) {
	r.conn.Send(wire.Frame{Type: osdproto.ReplyFrame, Head: r.replyHead(len(data)), Data: buf.Buf{B: data}})
	r.conn.Flush()
}

func TestLargeReplyLandsInTheCallersBufferIfItFits(t *testing.T) {
	data := bytes.Repeat([]byte("0123456"), 100_000)
	for _, mode := range []rados.WireMode{rados.WireSecure, rados.WireCRC} {
		c, osd := start(t, mode)
		for _, room := range []int{len(data) - 1, len(data), len(data) + 1} {
			into := make([]byte, room)
			done := startRead(t.Context(), c, into)
			(<-osd.ops).answer(data)
			got := <-done
			if got.err != nil || !bytes.Equal(got.reply.Data.B, data) || (&got.reply.Data.B[0] == &into[0]) != (room >= len(data)) {
				t.Fatalf("wire %s, room for %d bytes: %v", mode, room, got.err)
			}
		}
	}
}

// The sinks here stand for readers that stall in the middle of a frame.
func TestStalledReplyLosesTheCallersBuffer(t *testing.T) {
	c, osd := start(t, rados.WireCRC)
	stall := func(op received) wire.Sink {
		c.mu.Lock()
		l := c.links[0]
		c.mu.Unlock()
		sink := l.Place(op.replyHead(3), 3)
		sink.Put(0, []byte("old"))
		return sink
	}

	into := make([]byte, 1<<20)
	ctx, cancel := context.WithCancel(t.Context())
	done := startRead(ctx, c, into)
	late := stall(<-osd.ops)
	cancel()
	if got := <-done; !errors.Is(got.err, context.Canceled) {
		t.Fatal(got.err)
	}
	if late.Put(0, []byte("bad")); string(into[:3]) != "old" {
		t.Errorf("after the call, its buffer became %q", into[:3])
	}

	for _, size := range []int{3, len(into)} {
		done = startRead(t.Context(), c, into)
		op := <-osd.ops
		late = stall(op)
		op.conn.Close()
		want := bytes.Repeat([]byte{'n'}, size)
		(<-osd.ops).answer(want)
		got := <-done
		copy(into, got.reply.Data.B)
		if late.Put(0, []byte("bad")); !bytes.Equal(into[:size], want) {
			t.Errorf("after a second reply of %d bytes, the buffer starts with %q", size, into[:3])
		}
	}
}
