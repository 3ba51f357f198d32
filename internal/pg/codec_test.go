package pg

import (
	"bytes"
	"reflect"
	"slices"
	"testing"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/pgrecord"
	"github.com/shoal-storage/shoal/rados"
)

type sample struct {
	msg  Message
	data string
}

func samples() []sample {
	key := object.NewKey("ns", "name")
	write := []object.Effect{{Kind: object.Write, Off: 7, Len: 4}, {Kind: object.SetAttr, Space: object.Omap, Key: "k", Value: "v"}}
	entry := &object.Entry{
		Pos: object.Pos{Ballot: 3, Seq: 9}, Key: key, Prev: 4, Mtime: 11, Effects: write, Data: buf.Buf{B: []byte("data")},
		Request: object.Request{Client: 5, ID: 6, Lowest: 2}, Result: object.Result{Version: 9, Size: 11},
		Lineage: object.Lineage{Born: 3, Set: 7, Pin: 2},
	}
	seat := pgrecord.SeatOf(1).Merge(pgrecord.SeatOf(4))
	holders := []Holder{{7, seat}, {2, pgrecord.SeatOf(0)}}
	results := object.Results{}
	results.Apply(entry)
	state := object.State{Standing: object.Standing{Promised: 4, Joined: 3, Complete: true, Seat: seat}, Applied: entry.Pos, Last: entry.Pos}
	page := Page{Base: 8, Stage: inOmap, Off: 12, Attr: "k"}
	ranges := []object.Range{{Off: 1, Len: 2}, {Off: 8, Len: 1}}
	return []sample{
		{msg: &Prepare{4, 2, pgrecord.Halves{Set: true, Lower: 7, Upper: 9}, 3}},
		{msg: &Resigned{4}},
		{msg: &Promise{4, state, Lease, 1 << 40}},
		{msg: &Refuse{4}},
		{msg: &Ask{4, state}},
		{msg: &Offer{4, 77, 2, seat, 8, object.Pos{Ballot: 3, Seq: 8}, entry.Pos, entry.Pos, []object.Change{entry.Change()}, results}},
		{msg: &Joined{4}},
		{msg: &Replicate{4, 77, 8, 2, 9, 10, 4096, true, nil, 0}},
		{&Replicate{4, 77, 8, 2, 0, 10, 0, false, entry, 3}, "data"},
		{msg: &Ack{4, 1, 2, 3, 9, 8, 7, 100, 50, 200, Progress{true, true, 3, 4}}},
		{msg: &Inspect{4, 77, 9, 8, Cursor{key, true, page}, true, ranges[0], 4096, 64}},
		{msg: &Inspected{4, 77, []Digest{{key, object.Info{Version: 9}, 1 << 63, ranges, ranges[0], 1 << 62}}, 12, Cursor{key, true, page}, true, 5}},
		{msg: &Mend{4, 77, 9, 2, key, 8, ranges, holders}},
		{msg: &Mended{4, 77, true}},
		{msg: &Pull{4, 77, 4096, true, []Want{{key, 4, CloneID{2, 3}, 5, page, ranges}}, 9, true, key, seat, holders}},
		{msg: &Fetch{4, 77, entry.Pos, []Item{{View{changedRows, key, 9, entry.Pos, 2, 5}, ranges[0]}}}},
		{&Fetched{4, 77, false, [][]object.Range{ranges, nil}, buf.Buf{B: []byte("rows")}}, "rows"},
		{&Pulled{4, 77, 9, []Piece{{Same: true}, {
			Copy: object.Copy{
				Key: key, Mode: object.CopyNext, Effects: write, Data: buf.Buf{B: []byte("copy")}, Info: object.Info{Version: 9, Size: 11, Born: 1},
				Keep: object.Keep{Snap: 3, Pin: 2, Made: 10, Set: 7},
			},
			Next: page,
		}}, []*object.Entry{entry}, []object.Listed{{Key: key, Version: 9}}, true}, "copydata"},
	}
}

var wholePool = rados.PGID{Pool: 1}

func TestMessagesSurviveEncoding(t *testing.T) {
	for _, s := range samples() {
		head := Encode(nil, wholePool, s.msg)
		id, got, err := Decode(head, buf.Buf{B: []byte(s.data)})
		if err != nil || id != wholePool || !reflect.DeepEqual(got, s.msg) {
			t.Errorf("%+v came back as %v %+v, %v", s.msg, id, got, err)
		}
		for n := range head {
			if _, _, err := Decode(head[:n], buf.Buf{B: []byte(s.data)}); err == nil {
				t.Errorf("%T: %d of %d bytes were accepted", s.msg, n, len(head))
			}
		}
		if _, ok := s.msg.(*Fetched); ok { // Only the asker knows how much is right.
			continue
		}
		if _, _, err := Decode(head, buf.Buf{B: []byte(s.data + "!")}); err == nil {
			t.Errorf("%T: stray data was accepted", s.msg)
		}
	}
}

func TestObjectOfAnotherPGIsRefused(t *testing.T) {
	s := samples()[8]
	other := rados.PGAt(1, 1, 1-int(object.NewKey("ns", "name").Hash>>63))
	if _, _, err := Decode(Encode(nil, other, s.msg), buf.Buf{B: []byte(s.data)}); err == nil {
		t.Error("the entry was accepted")
	}
}

func FuzzDecode(f *testing.F) {
	for _, s := range samples() {
		f.Add(Encode(nil, wholePool, s.msg), []byte(s.data))
	}
	f.Fuzz(func(t *testing.T, head, data []byte) {
		id, m, err := Decode(head, buf.Buf{B: data})
		if err != nil {
			return
		}
		again := Encode(nil, id, m)
		id2, m2, err := Decode(again, buf.Buf{B: slices.Clone(data)})
		if err != nil || !bytes.Equal(Encode(nil, id2, m2), again) {
			t.Fatalf("%+v does not survive a second trip: %v", m, err)
		}
	})
}
