package sim

import (
	"fmt"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/rados"
)

// Write returns an op with the given data and effects.
func Write(data string, effects ...object.Effect) osdproto.Op {
	return osdproto.Op{Kind: osdproto.Write, Effects: effects, Data: buf.Buf{B: []byte(data)}}
}

// Put replaces an object's data.
func Put(data string) osdproto.Op {
	return Write(data, object.Effect{Kind: object.Truncate}, object.Effect{Kind: object.Write, Len: int64(len(data))})
}

// WriteAt overwrites part of an object.
func WriteAt(off int64, data string) osdproto.Op {
	return Write(data, object.Effect{Kind: object.Write, Off: off, Len: int64(len(data))})
}

// Append adds to an object.
func Append(data string) osdproto.Op {
	return Write(data, object.Effect{Kind: object.AppendData, Len: int64(len(data))})
}

// Remove removes an object.
func Remove() osdproto.Op { return Write("", object.Effect{Kind: object.Remove}) }

// Get reads all of an object: its data, xattrs and omap.
func Get() osdproto.Op {
	return osdproto.Op{Kind: osdproto.Read, Queries: []osdproto.Query{
		{Kind: osdproto.GetData, Range: object.Range{Len: rados.MaxObject}},
		{Kind: osdproto.GetAttrs, Space: object.Xattrs},
		{Kind: osdproto.GetAttrs, Space: object.Omap},
	}}
}

// description prints an op only if a trace or a failure asks for it.
type description struct{ op *osdproto.Op }

func describe(op *osdproto.Op) fmt.Stringer { return description{op} }

func (d description) String() string {
	switch {
	case d.op.Kind == osdproto.Read:
		return fmt.Sprintf("get %s@%d", d.op.Key.Name, d.op.Snap)
	case d.op.Kind.Talks():
		return fmt.Sprintf("talk %d on %s %+v", d.op.Kind, d.op.Key.Name, *d.op.Talk)
	}
	return fmt.Sprintf("write %s guards=%v effects=%v %q", d.op.Key.Name, d.op.Guards, d.op.Effects, d.op.Data.B)
}
