package object

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func TestKeyOrder(t *testing.T) {
	sorted := []Key{
		{}, {Name: "a"}, {Name: "a", Snap: 1}, {Name: "a\x00"}, {Name: "\xff"}, {Namespace: "a"}, {Hash: 1}, {Hash: 1 << 63},
	}
	for i, a := range sorted {
		for j, b := range sorted {
			if a.Compare(b) != cmp.Compare(i, j) {
				t.Errorf("%+v against %+v gave %d", a, b, a.Compare(b))
			}
		}
	}
}

func TestInRange(t *testing.T) {
	if !InRange("b", "b", "c") || InRange("c", "b", "c") || InRange("a", "b", "") || !InRange("\xff", "b", "") || !InRange("", "", "") {
		t.Fatal("a range includes its start, excludes its end, and is open without one")
	}
}

func TestDataLen(t *testing.T) {
	if n := DataLen([]Effect{{Kind: Write, Off: 9, Len: 1}, {Kind: Zero, Len: 10}, {Kind: AppendData, Len: 100}}); n != 101 {
		t.Fatal(n)
	}
}

func TestInfoAfter(t *testing.T) {
	old := Info{Version: 3, Size: 100, Mtime: 30, Layout: "l"}
	changed := func(size int64, layout string) Info { return Info{Version: 7, Size: size, Mtime: 70, Layout: layout} }
	for name, tc := range map[string]struct {
		before  Info
		effects []Effect
		want    Info
	}{
		"no effects":          {old, nil, old},
		"absent, no effects":  {Info{}, nil, Info{}},
		"create":              {Info{}, []Effect{{Kind: Create}}, changed(0, "")},
		"an attr creates":     {Info{}, []Effect{{Kind: DeleteAttr, Key: "k"}}, changed(0, "")},
		"write inside":        {old, []Effect{{Kind: Write, Off: 10, Len: 10}}, changed(100, "l")},
		"write past the end":  {old, []Effect{{Kind: Write, Off: 200, Len: 1}}, changed(201, "l")},
		"empty write":         {old, []Effect{{Kind: Write, Off: 200}}, changed(100, "l")},
		"zero past the end":   {old, []Effect{{Kind: Zero, Off: 50, Len: 500}}, changed(100, "l")},
		"truncate grows":      {old, []Effect{{Kind: Truncate, Off: 500}}, changed(500, "l")},
		"replace":             {old, []Effect{{Kind: Truncate}, {Kind: Write, Len: 5}, {Kind: SetLayout}}, changed(5, "")},
		"remove":              {old, []Effect{{Kind: Write, Len: 1}, {Kind: Remove}}, Info{}},
		"remove, then create": {old, []Effect{{Kind: Remove}, {Kind: Write, Len: 1}}, changed(1, "")},
	} {
		if got := tc.before.After(tc.effects, 7, 70); got != tc.want || got.Exists() != (tc.want != Info{}) {
			t.Errorf("%s: got %+v, want %+v", name, got, tc.want)
		}
	}
}

func TestChange(t *testing.T) {
	write, remove := Effect{Kind: Write, Off: 1, Len: 2}, Effect{Kind: Remove}
	deleteRange := Effect{Kind: DeleteAttrs, Space: Omap, Key: "a", Value: "z"}
	for name, tc := range map[string]struct {
		prev    Seq
		effects []Effect
		want    Change
	}{
		"write":          {1, []Effect{write}, Change{Touched: []Effect{write}}},
		"bounds stay":    {1, []Effect{deleteRange}, Change{Touched: []Effect{deleteRange}}},
		"values go":      {1, []Effect{{Kind: SetAttr, Key: "k", Value: strings.Repeat("v", 2*maxTouched)}}, Change{Touched: []Effect{{Kind: SetAttr, Key: "k"}}}},
		"new object":     {0, []Effect{write}, Change{Whole: true}},
		"removed":        {1, []Effect{write, remove}, Change{Whole: true, Removed: true}},
		"made again":     {1, []Effect{remove, write}, Change{Whole: true}},
		"a long key":     {1, []Effect{write, {Kind: DeleteAttr, Key: strings.Repeat("k", maxTouched)}}, Change{Whole: true}},
		"many, and gone": {1, append(slices.Repeat([]Effect{write}, maxTouched), remove), Change{Whole: true, Removed: true}},
	} {
		e := Entry{Pos: Pos{4, 5}, Key: NewKey("", "o"), Prev: tc.prev, Effects: slices.Clone(tc.effects)}
		tc.want.Pos, tc.want.Key, tc.want.Prev = e.Pos, e.Key, e.Prev
		if got := e.Change(); !reflect.DeepEqual(got, tc.want) || !slices.Equal(e.Effects, tc.effects) {
			t.Errorf("%s: got %.80v, want %.80v", name, got, tc.want)
		}
	}
	refusal := Entry{Pos: Pos{4, 5}, Key: NewKey("", "o"), Prev: 1}
	if got := refusal.Change(); !reflect.DeepEqual(got, Change{Pos: refusal.Pos}) {
		t.Errorf("a refused write changed %+v", got)
	}
}
