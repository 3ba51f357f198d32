package osdproto

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/rados"
)

func writing(effects ...object.Effect) *Op {
	return &Op{Kind: Write, Key: someKey, Request: someRequest, Effects: effects}
}
func guarding(guards ...Guard) *Op { return &Op{Kind: Read, Key: someKey, Guards: guards} }
func asking(queries ...Query) *Op  { return &Op{Kind: Read, Key: someKey, Queries: queries} }

func setting(space object.Space, key, value int) object.Effect {
	return object.Effect{Kind: object.SetAttr, Space: space, Key: text(key), Value: text(value)}
}

func TestEachLimitIsExact(t *testing.T) {
	const mib = 1 << 20
	data := make([]byte, rados.MaxObject)
	for name, tc := range map[string]struct {
		limit int
		words string
		op    func(n int) *Op
	}{
		"name":        {rados.MaxName, "2,048 bytes", func(n int) *Op { return &Op{Kind: Read, Key: object.NewKey("", text(n))} }},
		"namespace":   {rados.MaxNamespace, "255 bytes", func(n int) *Op { return &Op{Kind: Read, Key: object.NewKey(text(n), "o")} }},
		"prefix":      {rados.MaxName, "2,048 bytes", func(n int) *Op { return &Op{Kind: List, Prefix: text(n)} }},
		"xattr name":  {rados.MaxXattrName, "255 bytes", func(n int) *Op { return writing(setting(object.Xattrs, n, 0)) }},
		"xattr value": {rados.MaxXattrValue, "64 KiB", func(n int) *Op { return writing(setting(object.Xattrs, 1, n)) }},
		"omap key":    {rados.MaxOmapKey, "4 KiB", func(n int) *Op { return asking(Query{Kind: GetAttr, Space: object.Omap, Key: text(n)}) }},
		"omap value":  {rados.MaxOmapValue, "1 MiB", func(n int) *Op { return guarding(Guard{Kind: AttrIs, Space: object.Omap, Value: text(n)}) }},
		"range end":   {object.MaxBound, "4 KiB", func(n int) *Op { return writing(object.Effect{Kind: object.DeleteAttrs, Value: text(n)}) }},
		"layout":      {object.MaxLayout, "256 bytes", func(n int) *Op { return writing(object.Effect{Kind: object.SetLayout, Value: text(n)}) }},
		"object size": {rados.MaxObject, "128 MiB", func(n int) *Op { return writing(object.Effect{Kind: object.Write, Off: int64(n - 1), Len: 1}) }},
		"op data": {rados.MaxObject, "128 MiB", func(n int) *Op {
			return writing(object.Effect{Kind: object.Write, Len: int64(n - 1)}, object.Effect{Kind: object.Write, Len: 1})
		}},
		"attr changes": {rados.MaxAttrChange, "4 MiB", func(n int) *Op {
			return writing(append(slices.Repeat([]object.Effect{setting(object.Omap, 0, mib)}, 3), setting(object.Omap, 1, n-3*mib-1), setting(object.Omap, 0, 0))...)
		}},
		"steps": {rados.MaxSteps, "65,536", func(n int) *Op {
			o := writing(slices.Repeat([]object.Effect{{Kind: object.Create}}, n-1)...)
			o.Guards = []Guard{{Kind: Exists}}
			return o
		}},
	} {
		t.Run(name, func(t *testing.T) {
			o := tc.op(tc.limit)
			if err := o.Check(); err != nil {
				t.Fatal(err)
			}
			o.Data = buf.Buf{B: data[:object.DataLen(o.Effects)]}
			roundTrip(t, decodeOp, o, o.Data)
			if err := tc.op(tc.limit + 1).Check(); !errors.Is(err, rados.TooLarge) || !strings.Contains(err.Error(), tc.words) {
				t.Fatal(err)
			}
		})
	}
}

func TestCheckRefusesWhatCannotBeSent(t *testing.T) {
	for name, tc := range map[string]struct {
		op   *Op
		want rados.Code
	}{
		"empty name":      {&Op{Kind: Read, Key: object.NewKey("", "")}, rados.Invalid},
		"wrong hash":      {&Op{Kind: Read, Key: object.Key{Name: "o"}}, rados.Invalid},
		"snapshot":        {&Op{Kind: List, Key: object.Key{Snap: 1}}, rados.Invalid},
		"op kind":         {&Op{Kind: 99, Key: someKey}, rados.Unsupported},
		"guard kind":      {guarding(Guard{}), rados.Unsupported},
		"query kind":      {asking(Query{}), rados.Unsupported},
		"effect kind":     {writing(object.Effect{}), rados.Unsupported},
		"space":           {writing(setting(2, 1, 1)), rados.Invalid},
		"empty xattr":     {writing(setting(object.Xattrs, 0, 1)), rados.Invalid},
		"negative write":  {writing(object.Effect{Kind: object.Write, Off: -1}), rados.Invalid},
		"negative read":   {asking(Query{Kind: GetData, Range: object.Range{Len: -1}}), rados.Invalid},
		"negative count":  {asking(Query{Kind: GetAttrs, Limit: -1}), rados.Invalid},
		"read overflows":  {asking(Query{Kind: GetData, Range: object.Range{Off: math.MaxInt64}}), rados.Invalid},
		"write overflows": {writing(object.Effect{Kind: object.Write, Off: math.MaxInt64, Len: math.MaxInt64}), rados.TooLarge},
		"guards' text":    {guarding(slices.Repeat([]Guard{{Kind: AttrIs, Space: object.Omap, Value: text(1 << 20)}}, 5)...), rados.TooLarge},
		"queries' text":   {asking(slices.Repeat([]Query{{Kind: GetAttrs, Key: text(4 << 10)}}, 1025)...), rados.TooLarge},
	} {
		if err := tc.op.Check(); !errors.Is(err, tc.want) {
			t.Errorf("%s: got %v, want %v", name, err, tc.want)
		}
	}
}

func TestLargestOpFitsMaxHead(t *testing.T) {
	const huge = 1<<62 - 1
	widest := Query{Kind: GetAttrs, Range: object.Range{Off: huge, Len: huge}, Key: text(rados.MaxAttrChange / rados.MaxSteps), Limit: math.MaxInt32}
	o := asking(slices.Repeat([]Query{widest}, rados.MaxSteps-4)...)
	o.Guards = slices.Repeat([]Guard{{Kind: AttrIs, Space: object.Omap, Value: text(rados.MaxOmapValue)}}, 4)
	o.Key = object.NewKey(text(rados.MaxNamespace), text(rados.MaxName))
	if err, n := o.Check(), len(o.Append(nil)); err != nil || n > MaxHead {
		t.Fatalf("%d bytes, %v", n, err)
	}
}
