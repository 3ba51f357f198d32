package store

import (
	"bytes"
	"encoding/hex"
	"errors"
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/store/alloc"
	"github.com/shoal-storage/shoal/internal/store/journal"
	"github.com/shoal-storage/shoal/rados"
)

func encodeRecord(r *record) []byte { return r.appendExtents(r.appendContent(nil)) }

func sampleEntry() *entry {
	e := &entry{Entry: object.Entry{Pos: object.Pos{Ballot: 1, Seq: 2}, Key: object.Key{Hash: 3, Name: "o"}, Prev: 1}}
	e.Effects = []object.Effect{{Kind: object.Write, Off: 4094, Len: 4099}}
	e.payload = payload{id: 9, fragments: []byte("abc"), sums: []uint32{0xfeedface}, extents: []alloc.Extent{{Start: 300, Len: 1}}}
	return e
}

func sampleRecords() []*record {
	e := sampleEntry()
	return []*record{
		{kind: kindAppend, pg: wholePool, entries: []*entry{e}},
		{kind: kindSync}, {kind: kindUnstage}, {kind: kindApply, seq: 5}, {kind: kindTrim, seq: 4},
		{kind: kindStanding, standing: object.Standing{Promised: 3}}, {kind: kindDestroy, floor: 8},
		{kind: kindPurge, key: e.Key, count: 7}, {kind: kindMerge, key: e.Key, mask: 4, data: &e.payload},
		{kind: kindCopy, copy: &object.Copy{Key: e.Key, Mode: object.CopyDelta, Effects: e.Effects}, data: &e.payload},
		{kind: kindCopy, copy: &object.Copy{Mode: object.CopyDerived, Keep: object.Keep{Snap: 3, Pin: 2, Made: 4, Set: 5}}, data: &payload{id: 2}},
		{kind: kindRepin, key: e.Key.At(3), pin: 2}, {kind: kindSweep},
		{kind: kindSplit, standings: [2]object.Standing{{Promised: 1}, {Promised: 2}}}, {kind: kindUnite, at: e.Pos},
		{kind: kindCount, key: e.Key, more: true, usage: object.Usage{Objects: 1, Bytes: 2, Clones: 3}},
		{kind: kindRewrite, entries: []*entry{e}, rewrite: &object.Rewrite{
			Restart: &e.Pos, History: []object.Change{e.Change()}, Results: object.Results{1: {Lowest: 2}},
		}},
	}
}

var (
	sampleNode  = node{id: 9, flags: hasOmap, info: object.Info{Version: 2, Size: 3}, inline: []byte{0, 0, 1, 1, 'x'}}
	sampleClone = node{id: 9, flags: hasOmap, info: object.Info{Version: 2, Born: 1, Made: 3}, kin: kin{
		pin: 4, links: [2]link{{true, 1}, {true, 0}}, views: [2]view{object.Omap: {7, 2}},
	}}
	sampleTable = table{last: 5, undone: 4, clones: []generation{2, 5}}
	sampleLabel = superblock{Label: Label{Cluster: rados.UUID{1}, OSD: 2, Disk: rados.UUID{3}, Size: 1 << 30}, salt: 4, ringBlocks: 8192}
)

// Disks in use depend on these bytes.
func TestFormatsAreFixed(t *testing.T) {
	for _, c := range []struct {
		name, want string
		got        []byte
	}{
		{"label", "53686f616c204f5344206c6162656c0a010000000200000001000000000000000000000000000000" +
			"0300000000000000000000000000000000000040000000000400000000000000002000005fe6b8af", sampleLabel.encode()[:labelSize]},
		{"append", "0201000000000000000000040102030000000000000000016f000100000000000000000102fe1f8320090361626304cefaedfeac0201", encodeRecord(sampleRecords()[0])},
		{"object key", "6f0000000100000000000000026e00016100ff0001020100", appendObjectKey(nil, 1, object.Key{Hash: 2, Namespace: "n", Name: "a\x00", Snap: 256})},
		{"object row", "0409020300000000000000000000050000010178", sampleNode.append(nil)},
		{"clone row", "0c090200000000000000000000010100030004000101010000000702", sampleClone.append(nil)},
		{"clone key", "6c0000000100000000000000020001610001fffffffffffffffc", cloneKey(1, object.Key{Hash: 2, Name: "a", Snap: 3})},
		{"pin key", "6e000000010000000000000004000000000000000200016100010103", pinKey(1, 4, object.Key{Hash: 2, Name: "a", Snap: 3})},
		{"table row", "000504020203", sampleTable.append(nil)},
		{"undo key", "750000000000000007016b00010000000000000002", tableID{7, object.Omap}.undoKey("k", 2)},
	} {
		if got := hex.EncodeToString(c.got); got != c.want {
			t.Errorf("%s is %s", c.name, got)
		}
	}
}

func TestLaterFormatIsRefused(t *testing.T) {
	b := sampleLabel.encode()
	b[len(labelMagic)]++
	sum := journal.Checksum(b[:labelSize-4])
	copy(b[labelSize-4:], []byte{byte(sum), byte(sum >> 8), byte(sum >> 16), byte(sum >> 24)})
	if _, err := decodeSuperblock(b); !errors.Is(err, rados.Unsupported) {
		t.Fatal(err)
	}
}

func TestObjectKeysSortAsKeysDo(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	texts := []string{"", "\x00", "\x00\x00", "\x00\x01", "\x00\xff", "\x01", "a", "a\x00", "ab", "\xff"}
	draw := func() object.Key {
		return object.Key{
			Hash: rados.Hash(rng.IntN(2)) << 63, Namespace: pick(rng, texts), Name: pick(rng, texts),
			Snap: pick(rng, []rados.SnapID{0, 1, 255, 256, 1 << 63}),
		}
	}
	for range 20_000 {
		a, b := draw(), draw()
		encoded := appendObjectKey(nil, 1, a)
		if bytes.Compare(encoded, appendObjectKey(nil, 1, b)) != a.Compare(b) {
			t.Fatalf("%+v and %+v sort differently", a, b)
		}
		if _, back, err := parseObjectKey(encoded); err != nil || back != a {
			t.Fatalf("%+v came back as %+v, %v", a, back, err)
		}
	}
}

// stable checks that whatever decodes comes back the same from its own encoding.
func stable[T any](t *testing.T, b []byte, decode func([]byte) (T, error), encode func(T) []byte) {
	v, err := decode(b)
	if err != nil {
		return
	}
	if again, err := decode(encode(v)); err != nil || !reflect.DeepEqual(v, again) {
		t.Fatalf("%+v came back as %+v, %v", v, again, err)
	}
}

func FuzzRecords(f *testing.F) {
	for _, r := range sampleRecords() {
		b := encodeRecord(r)
		if _, err := decodeRecord(b); err != nil {
			f.Fatalf("kind %d: %v", r.kind, err)
		}
		f.Add(b)
	}
	f.Add(spilled{length: 5000, sum: 1, extents: []alloc.Extent{{Start: 9, Len: 2}}}.append(nil))
	f.Fuzz(func(t *testing.T, b []byte) {
		if isSpilled(b) {
			stable(t, b, decodeSpilled, func(s spilled) []byte { return s.append(nil) })
		}
		stable(t, b, decodeRecord, encodeRecord)
	})
}

func FuzzRows(f *testing.F) {
	h := header{log: history{closed: []object.Seq{5}, ballots: []object.Pos{{Seq: 1}}}, staged: map[object.Key]node{key("a"): sampleNode}}
	h.dead, h.recount = deadRanges{{1, 2, 3}}, &recount{key("a"), object.Usage{Objects: 1}}
	for _, b := range [][]byte{
		sampleLabel.encode()[:labelSize], root{salt: 1}.append(nil), sampleNode.append(nil), h.appendHeader(nil),
		sampleEntry().appendRow(nil), appendObjectKey(nil, 1, key("a\x00")),
		sampleClone.append(nil), sampleTable.append(nil), sweep{true, "k", 2}.append(nil), encodeUndo([]byte("v")),
		cloneKey(1, key("a").At(3)), pinKey(1, 2, key("a").At(3)), tableID{}.undoKey("k", 2),
	} {
		f.Add(b)
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		stable(t, b, decodeSuperblock, superblock.encode)
		stable(t, b, decodeRoot, func(r root) []byte { return r.append(nil) })
		stable(t, b, decodeNode, func(n node) []byte { return n.append(nil) })
		stable(t, b, decodeHeader, func(h header) []byte { return h.appendHeader(nil) })
		stable(t, b, decodeEntryRow, func(e *entry) []byte { return e.appendRow(nil) })
		stable(t, b, decodeTable, func(t *table) []byte { return t.append(nil) })
		stable(t, b, decodeSweep, func(s sweep) []byte { return s.append(nil) })
		stable(t, b, decodeUndo, encodeUndo)
		if pool, k, err := parseCloneKey(b); err == nil && !bytes.Equal(cloneKey(pool, k)[1:], b[1:]) {
			t.Fatalf("%+v has two keys among the clones", k)
		}
		if pool, pin, k, err := parsePinKey(b); err == nil && !bytes.Equal(pinKey(pool, pin, k)[1:], b[1:]) {
			t.Fatalf("%+v has two keys among the pins", k)
		}
		if name, g, err := parseUndoKey(b); err == nil && !bytes.Equal(tableID{}.undoKey(name, g)[tableKeyLen:], b[tableKeyLen:]) {
			t.Fatalf("%q has two undo keys", name)
		}
		if pool, k, err := parseObjectKey(b); err == nil && !bytes.Equal(appendObjectKey(nil, pool, k)[1:], b[1:]) {
			t.Fatalf("%+v has two keys", k)
		}
	})
}
