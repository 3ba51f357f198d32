package object

import (
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/namespaces"
	"github.com/shoal-storage/shoal/rados"
)

// format is an encoded type, with values that must come back as they are.
type format struct {
	samples [][]byte
	verify  func(t *testing.T)
	fuzz    func(t *testing.T, b []byte)
}

func newFormat[T any](encode func(T, []byte) []byte, decode func(*codec.Reader) T, values ...T) (f format) {
	roundTrip := func(t *testing.T, want T) {
		r := codec.NewReader(encode(want, nil))
		if got := decode(&r); r.End() != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%.200v came back as %.200v, %v", want, got, r.Err())
		}
	}
	for _, v := range values {
		f.samples = append(f.samples, encode(v, nil))
	}
	f.verify = func(t *testing.T) {
		for i, v := range values {
			roundTrip(t, v)
			for n := range f.samples[i] {
				r := codec.NewReader(f.samples[i][:n])
				if decode(&r); r.Err() == nil {
					t.Fatalf("the first %d bytes of sample %d passed", n, i)
				}
			}
		}
	}
	f.fuzz = func(t *testing.T, b []byte) {
		r := codec.NewReader(b)
		if v := decode(&r); r.Err() == nil {
			roundTrip(t, v)
		}
	}
	return f
}

var (
	longestKey  = NewKey(strings.Repeat("s", rados.MaxNamespace), strings.Repeat("\xff", rados.MaxName))
	everyEffect = []Effect{
		{Kind: Create}, {Kind: Write, Off: 1, Len: 2}, {Kind: Zero, Len: rados.MaxObject}, {Kind: Truncate, Off: rados.MaxObject},
		{Kind: Remove}, {Kind: SetAttr, Space: Omap, Value: "\x00"}, {Kind: DeleteAttr, Key: "k"},
		{Kind: DeleteAttrs, Space: Omap, Key: "a", Value: "b"}, {Kind: SetLayout, Value: "parts"},
	}
	someRequest = Request{Client: math.MaxUint64, ID: Window + 1, Lowest: 1}
	someResult  = Result{Code: rados.Guard, Guard: rados.MaxSteps - 1, Version: 9, Size: rados.MaxObject}
)

var formats = []format{
	newFormat(Key.Append, ReadKey, Key{}, longestKey, Key{Hash: math.MaxUint64, Name: "\x00", Snap: 7}),
	newFormat(Info.Append, ReadInfo, Info{}, Info{Version: math.MaxUint64, Size: 5, Mtime: -1, Layout: strings.Repeat("l", MaxLayout)}),
	newFormat((*Entry).Append, ReadEntry,
		&Entry{}, &Entry{Pos: Pos{1, 2}, Forget: 1}, &Entry{Pos: Pos{3, 4}, Request: someRequest, Result: someResult},
		&Entry{Pos: Pos{5, 6}, Key: NewKey("n", "o"), Prev: 3, Mtime: -5, Request: someRequest, Forget: 2, Effects: everyEffect}),
	newFormat(func(c Change, b []byte) []byte { return c.Append(b) }, ReadChange,
		Change{}, Change{Pos: Pos{1, 2}, Key: NewKey("", "o"), Prev: 1, Removed: true}, Change{Whole: true}, Change{Touched: everyEffect}),
	newFormat(State.Append, ReadState, State{}, State{Standing: Standing{Complete: true}},
		State{Standing{Promised: 9, Joined: 8, Clean: 7, Backfill: true, Cursor: NewKey("", "c")}, Pos{1, 2}, Pos{3, 4}, Pos{5, 6}}),
	newFormat(Results.Append, ReadResults, Results{},
		Results{1: {}, math.MaxUint64: {Lowest: 2, LastSeq: 3, Answers: []Answer{{2, someResult}, {5, Result{}}}}}),
}

func TestRoundTrips(t *testing.T) {
	for _, f := range formats {
		f.verify(t)
	}
}

func FuzzDecoders(f *testing.F) {
	for i, format := range formats {
		for _, sample := range format.samples {
			f.Add(uint8(i), sample)
		}
	}
	f.Fuzz(func(t *testing.T, which uint8, b []byte) { formats[int(which)%len(formats)].fuzz(t, b) })
}

// Stored journals depend on these bytes.
func TestEntryFormatIsFixed(t *testing.T) {
	e := Entry{
		Pos: Pos{1, 2}, Request: Request{Client: 3, ID: 5, Lowest: 4}, Result: Result{Version: 2, Size: 300},
		Key: Key{Hash: 6, Name: "o"}, Prev: 1, Mtime: 7, Effects: []Effect{{Kind: Write, Off: 8, Len: 9}},
	}
	const pad = "\x00\x00\x00\x00\x00\x00\x00"
	const want = "\x05\x01\x02" + "\x03" + pad + "\x05\x01" + "\x00\x00\x02\xac\x02" +
		"\x06" + pad + "\x00\x01o\x00" + "\x01\x07" + pad + "\x01\x02\x08\x09"
	if got := e.Append(nil); string(got) != want {
		t.Fatalf("got  %x\nwant %x", got, want)
	}
}

func refused[T any](decode func(*codec.Reader) T, b []byte) bool {
	r := codec.NewReader(b)
	decode(&r)
	return r.Err() != nil
}

func TestDecodersRefuseWhatIsPastALimit(t *testing.T) {
	long := func(n int) string { return strings.Repeat("x", n+1) }
	effect := func(e Effect) bool { return refused(ReadEffects, AppendEffects(nil, []Effect{e})) }
	row := func(c ClientResults) bool { return refused(ReadClientResults, c.Append(nil)) }
	tooMany := make([]Effect, rados.MaxSteps+1)
	for i := range tooMany {
		tooMany[i].Kind = Create
	}
	for name, ok := range map[string]bool{
		"name":                refused(ReadKey, Key{Name: long(rados.MaxName)}.Append(nil)),
		"namespace":           refused(ReadKey, Key{Namespace: long(namespaces.MaxStored)}.Append(nil)),
		"layout":              refused(ReadInfo, Info{Layout: long(MaxLayout)}.Append(nil)),
		"negative size":       refused(ReadInfo, Info{Size: -1}.Append(nil)),
		"effect kind 0":       effect(Effect{}),
		"unknown effect":      effect(Effect{Kind: 200}),
		"negative offset":     effect(Effect{Kind: Write, Off: -1}),
		"length":              effect(Effect{Kind: Zero, Len: rados.MaxObject + 1}),
		"space":               effect(Effect{Kind: SetAttr, Space: 2}),
		"key":                 effect(Effect{Kind: DeleteAttrs, Key: long(MaxBound)}),
		"value":               effect(Effect{Kind: SetAttr, Value: long(rados.MaxOmapValue)}),
		"steps":               refused(ReadEffects, AppendEffects(nil, tooMany)),
		"logged append":       refused(ReadEntry, (&Entry{Effects: []Effect{{Kind: AppendData}}}).Append(nil)),
		"unknown part":        refused(ReadEntry, []byte{knownParts + 1, 1, 1}),
		"request of nobody":   refused(ReadEntry, Result{}.Append(Request{ID: 1}.Append([]byte{hasRequest, 1, 1}))),
		"key without effects": refused(ReadEntry, append(longestKey.Append([]byte{hasEffects, 1, 1}), make([]byte, 10)...)),
		"window":              refused(ReadRequest, Request{Client: 1, ID: Window + 2, Lowest: 1}.Append(nil)),
		"lowest above id":     refused(ReadRequest, Request{Client: 1, ID: 1, Lowest: 2}.Append(nil)),
		"tail after applied":  refused(ReadState, State{Tail: Pos{Seq: 1}}.Append(nil)),
		"applied after last":  refused(ReadState, State{Applied: Pos{Seq: 1}}.Append(nil)),
		"unsorted answers":    row(ClientResults{Answers: []Answer{{ID: 2}, {ID: 1}}}),
		"answer below lowest": row(ClientResults{Lowest: 2, Answers: []Answer{{ID: 1}}}),
	} {
		if !ok {
			t.Errorf("%s passed", name)
		}
	}
}
