package osdproto

import (
	"errors"
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/rados"
)

var (
	someKey     = object.NewKey("space", "name\x00\xff")
	someRequest = object.Request{Client: 7, ID: 9, Lowest: 8}
	everyGuard  = []Guard{
		{Kind: Exists}, {Kind: Absent}, {Kind: VersionIs, Version: math.MaxUint64}, {Kind: AttrIs, Key: "k", Value: "v"},
		{Kind: AttrAbsent, Space: object.Omap}, {Kind: AttrsEmpty, Space: object.Omap, Key: "a", Value: "b"}, {Kind: LayoutIs, Value: "l"},
	}
)

var sampleOps = []*Op{
	{
		Tag: math.MaxUint64, Kind: Write, Epoch: 2, Session: math.MaxUint64, Pool: math.MaxUint32, Key: someKey,
		Request: someRequest, Guards: everyGuard, Mtime: -1, Data: buf.Buf{B: []byte("12345")},
		Effects: []object.Effect{{Kind: object.Write, Off: 1, Len: 2}, {Kind: object.Zero, Len: 9}, {Kind: object.AppendData, Len: 3}},
	},
	{Kind: Write, Key: someKey, Request: someRequest},
	{Kind: Cancel, Key: someKey, Request: someRequest},
	{Kind: Read, Key: someKey, Guards: everyGuard, Queries: []Query{
		{Kind: GetData, Range: object.Range{Off: 1, Len: 1<<62 - 1}}, {Kind: GetExtents}, {Kind: GetAttr, Key: "k"},
		{Kind: GetAttrs, Space: object.Omap, Key: "a", End: "b", Limit: MaxReplyAttrs},
	}},
	{Kind: List, Key: object.Key{Hash: 5, Namespace: "space"}, Prefix: "p"},
}

var sampleReplies = []*Reply{
	{},
	{Tag: 1, Epoch: 2, Logged: true, Code: rados.Guard, Guard: 3, Detail: "why", Info: object.Info{Version: 4, Size: 5, Mtime: 6, Layout: "l"}},
	{Data: buf.Buf{B: []byte("123")}, Answers: []Answer{
		{Len: 1}, {Extents: []object.Range{{Off: 1, Len: 2}}, More: true}, {Attrs: []object.Attr{{}, {Key: "k", Value: "v"}}}, {Len: 2},
	}},
	{Names: []string{"a", "\xff"}, More: true, Next: someKey},
}

type message interface{ Append([]byte) []byte }

func decodeOp(head []byte, data buf.Buf) (*Op, error) {
	o := new(Op)
	return o, o.Decode(head, data)
}

func roundTrip[T message](t *testing.T, decode func([]byte, buf.Buf) (T, error), want T, data buf.Buf) {
	t.Helper()
	head := want.Append(nil)
	got, err := decode(head, data)
	clear(head)
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("a message of %d bytes did not come back: %v", len(head), err)
	}
}

func refusesDamage[T message](t *testing.T, decode func([]byte, buf.Buf) (T, error), m T, data buf.Buf) {
	t.Helper()
	head := m.Append(nil)
	for n := range head {
		if _, err := decode(head[:n], data); !errors.Is(err, codec.ErrMalformed) {
			t.Fatalf("the first %d bytes of %+v: %v", n, m, err)
		}
	}
	_, longHead := decode(append(head, 0), data)
	_, longData := decode(head, buf.Buf{B: make([]byte, len(data.B)+1)})
	_, noData := decode(head, buf.Buf{})
	if longHead == nil || longData == nil || (noData == nil) != (len(data.B) == 0) {
		t.Fatalf("%+v: with a longer head %v, with more data %v, without data %v", m, longHead, longData, noData)
	}
}

func TestOpsRoundTrip(t *testing.T) {
	for _, o := range sampleOps {
		if err := o.Check(); err != nil {
			t.Fatal(err)
		}
		roundTrip(t, decodeOp, o, o.Data)
		refusesDamage(t, decodeOp, o, o.Data)
	}
}

func TestRepliesRoundTrip(t *testing.T) {
	for _, r := range sampleReplies {
		roundTrip(t, DecodeReply, r, r.Data)
		refusesDamage(t, DecodeReply, r, r.Data)
	}
}

func TestDecodersKeepTheLimits(t *testing.T) {
	for name, o := range map[string]*Op{
		"kind":   {Kind: 99},
		"prefix": {Kind: List, Prefix: text(rados.MaxName + 1)},
		"space":  {Kind: Read, Guards: []Guard{{Kind: AttrIs, Space: 2}}},
		"offset": {Kind: Read, Queries: []Query{{Kind: GetData, Range: object.Range{Off: -1}}}},
		"guards": {Kind: Read, Guards: make([]Guard, rados.MaxSteps+1)},
	} {
		if _, err := decodeOp(o.Append(nil), buf.Buf{}); err == nil {
			t.Errorf("an op with a bad %s passed", name)
		}
	}
	for name, r := range map[string]*Reply{
		"names":   {Names: make([]string, MaxListed+1)},
		"attrs":   {Answers: []Answer{{Attrs: make([]object.Attr, MaxReplyAttrs+1)}}},
		"lengths": {Answers: []Answer{{Len: 1}, {Len: -1}}},
	} {
		if _, err := DecodeReply(r.Append(nil), buf.Buf{}); err == nil {
			t.Errorf("a reply with bad %s passed", name)
		}
	}
}

func TestExcessThatIsCut(t *testing.T) {
	r, err := DecodeReply((&Reply{Detail: text(2 * maxDetail)}).Append(nil), buf.Buf{})
	if err != nil || len(r.Detail) != maxDetail {
		t.Errorf("a long detail: %v", err)
	}
	o, err := decodeOp((&Op{Kind: Read, Queries: []Query{{Kind: GetAttrs, Limit: math.MaxInt32}}}).Append(nil), buf.Buf{})
	if err != nil || o.Queries[0].Limit != MaxReplyAttrs {
		t.Errorf("a high limit: %v", err)
	}
}

func text(n int) string { return strings.Repeat("x", n) }

func FuzzDecodeOp(f *testing.F) {
	for _, o := range sampleOps {
		f.Add(o.Append(nil), o.Data.B)
	}
	f.Fuzz(func(t *testing.T, head, data []byte) {
		o, err := decodeOp(head, buf.Buf{B: data})
		if err != nil {
			return
		}
		roundTrip(t, decodeOp, o, o.Data)
		o.Key = someKey // The fuzzer cannot guess a hash.
		if err := o.Check(); err != nil && !errors.As(err, new(*rados.Error)) {
			t.Fatalf("%v has no code", err)
		}
	})
}

func FuzzDecodeReply(f *testing.F) {
	for _, r := range sampleReplies {
		f.Add(r.Append(nil), r.Data.B)
	}
	f.Fuzz(func(t *testing.T, head, data []byte) {
		if r, err := DecodeReply(head, buf.Buf{B: data}); err == nil {
			roundTrip(t, DecodeReply, r, r.Data)
		}
	})
}
