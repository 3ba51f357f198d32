package librados

import (
	"context"
	"time"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/osdproto"
)

// Info describes an object.
type Info struct {
	Size int64 // Bytes of data, holes included, without xattrs and omap. Of a striped object, the whole.
	// Version changes with every change of the data, the xattrs or the omap. A name
	// never has the same one twice, even across a removal. Zero means absent.
	Version uint64
	ModTime time.Time // By the clock of the last writer.
	Striped bool      // The data is held in parts; see Pool.PutFrom.
}

// A WriteOption adds a step to a write: a Guard, an Effect, or a setting such as
// VersionTo. The guards are checked first, against the object as it was. If all
// hold, the call's own change is made and then the effects, in order, all at one moment.
type WriteOption interface{ addToWrite(*write) }

// A ReadOption adds a step to a read: a Guard, a Query, VersionTo or
// StreamContext. All steps see the object at one moment.
type ReadOption interface{ addToRead(*read) }

// An Option suits both reads and writes.
type Option interface {
	ReadOption
	WriteOption
}

// VersionTo stores in v the version of the object that a successful call has
// read, or has left behind. A read that finds no object stores 0, which is the
// version that IfVersion takes for an absent one.
func VersionTo(v *uint64) Option { return versionTo{v} }

type versionTo struct{ v *uint64 }

func (o versionTo) addToWrite(w *write) { w.versionTo = o.v }
func (o versionTo) addToRead(r *read)   { r.versionTo = o.v }

// Backdate has an object that the write creates show in the snapshots that were
// taken since it last existed. It suits data that was there all along, but was
// kept elsewhere.
func Backdate() WriteOption { return backdate{} }

type backdate struct{}

func (backdate) addToWrite(w *write) { w.backdate = true }

// UseReserve lets a write work on a full cluster, if it has no data and at most
// 4 KiB of xattrs and omap. It is for the bookkeeping that comes before a removal.
func UseReserve() WriteOption { return useReserve{} }

type useReserve struct{}

func (useReserve) addToWrite(w *write) { w.reserve = true }

// StreamContext makes the reads of the Reader that Open returns end with ctx.
// Other calls are done when they return, and ignore it.
func StreamContext(ctx context.Context) ReadOption { return streamContext{ctx} }

type streamContext struct{ ctx context.Context }

func (o streamContext) addToRead(r *read) { r.stream = o.ctx }

// Guard is a condition on an object. If it does not hold, the call does nothing
// and fails with a *GuardError. An absent object has version 0, no xattrs and an
// empty omap.
type Guard struct{ guard osdproto.Guard }

func (g Guard) addToWrite(w *write) { w.guards = append(w.guards, g.guard) }
func (g Guard) addToRead(r *read)   { r.guards = append(r.guards, g.guard) }

// IfExists holds if the object exists.
func IfExists() Guard { return Guard{osdproto.Guard{Kind: osdproto.Exists}} }

// IfAbsent holds if the object does not exist.
func IfAbsent() Guard { return Guard{osdproto.Guard{Kind: osdproto.Absent}} }

// IfVersion holds if the object is at that version.
func IfVersion(version uint64) Guard {
	return Guard{osdproto.Guard{Kind: osdproto.VersionIs, Version: object.Seq(version)}}
}

// IfXattr holds if the xattr is set to value.
func IfXattr(name string, value []byte) Guard {
	return attrGuard(osdproto.AttrIs, object.Xattrs, name, string(value))
}

// IfXattrAbsent holds if the object has no such xattr.
func IfXattrAbsent(name string) Guard { return attrGuard(osdproto.AttrAbsent, object.Xattrs, name, "") }

// IfOmap holds if the omap key is set to value.
func IfOmap(key string, value []byte) Guard {
	return attrGuard(osdproto.AttrIs, object.Omap, key, string(value))
}

// IfOmapAbsent holds if the omap has no such key.
func IfOmapAbsent(key string) Guard { return attrGuard(osdproto.AttrAbsent, object.Omap, key, "") }

// IfOmapEmpty holds if the omap has no key from one up to, but not including,
// another. An empty to is no bound.
func IfOmapEmpty(from, to string) Guard { return attrGuard(osdproto.AttrsEmpty, object.Omap, from, to) }

func attrGuard(kind osdproto.GuardKind, space object.Space, key, value string) Guard {
	return Guard{osdproto.Guard{Kind: kind, Space: space, Key: key, Value: value}}
}

func attrName(space object.Space, key string) string {
	if space == object.Xattrs {
		return "xattr " + printable(key)
	}
	return "omap key " + printable(key)
}

// Effect is a change to an object. Every effect but Remove first creates the
// object, empty, if it is absent. One that takes data refers to it, and the call
// that is given the effect reads it.
//
// WriteAt, Append, Zero and Truncate fail with ErrStriped on a striped object,
// unless they follow a Replace or Remove.
type Effect struct {
	effect  object.Effect
	data    []byte
	replace bool
}

// Create makes sure that the object exists.
func Create() Effect { return Effect{effect: object.Effect{Kind: object.Create}} }

// Replace sets the object's data, and keeps its xattrs and omap.
func Replace(data []byte) Effect {
	e := WriteAt(data, 0)
	e.replace = true
	return e
}

// WriteAt puts data at an offset. A gap before it reads as zeros.
func WriteAt(data []byte, off int64) Effect {
	return Effect{effect: object.Effect{Kind: object.Write, Off: off, Len: int64(len(data))}, data: data}
}

// Append adds data at the object's end.
func Append(data []byte) Effect {
	return Effect{effect: object.Effect{Kind: object.AppendData, Len: int64(len(data))}, data: data}
}

// Zero turns n bytes at off into a hole, which takes no space. The size stays.
func Zero(off, n int64) Effect {
	return Effect{effect: object.Effect{Kind: object.Zero, Off: off, Len: n}}
}

// Truncate sets the size. What it adds is a hole.
func Truncate(size int64) Effect {
	return Effect{effect: object.Effect{Kind: object.Truncate, Off: size}}
}

// Remove drops the object with its xattrs and omap. If the object is absent, the
// whole call fails with fs.ErrNotExist.
func Remove() Effect { return Effect{effect: object.Effect{Kind: object.Remove}} }

// SetXattr sets an xattr.
func SetXattr(name string, value []byte) Effect {
	return attrEffect(object.SetAttr, object.Xattrs, name, string(value))
}

// RemoveXattr drops an xattr, if it is there.
func RemoveXattr(name string) Effect { return attrEffect(object.DeleteAttr, object.Xattrs, name, "") }

// SetOmap sets an omap key.
func SetOmap(key string, value []byte) Effect {
	return attrEffect(object.SetAttr, object.Omap, key, string(value))
}

// RemoveOmap drops an omap key, if it is there.
func RemoveOmap(key string) Effect { return attrEffect(object.DeleteAttr, object.Omap, key, "") }

// RemoveOmapRange drops the omap keys from one up to, but not including,
// another. An empty to is no bound.
func RemoveOmapRange(from, to string) Effect {
	return attrEffect(object.DeleteAttrs, object.Omap, from, to)
}

func attrEffect(kind object.EffectKind, space object.Space, key, value string) Effect {
	return Effect{effect: object.Effect{Kind: kind, Space: space, Key: key, Value: value}}
}
