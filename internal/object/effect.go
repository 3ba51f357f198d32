package object

import (
	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/rados"
)

// EffectKind says what an Effect does. Kinds are never renumbered.
type EffectKind uint8

// Every effect but Remove first creates the object, empty, if it is absent.
const (
	Create      EffectKind = 1 // Nothing more.
	Write       EffectKind = 2 // Put the next Len bytes of the data at Off. If Len > 0, grow to their end.
	Zero        EffectKind = 3 // Make a hole of Len bytes at Off. The size stays.
	Truncate    EffectKind = 4 // Set the size to Off. Growth is a hole.
	Remove      EffectKind = 5 // Drop the object, with its xattrs, omap and layout.
	SetAttr     EffectKind = 6 // Set Key to Value in Space.
	DeleteAttr  EffectKind = 7 // Delete Key from Space, if it is there.
	DeleteAttrs EffectKind = 8 // Delete from Key up to, not including, Value in Space. An empty Value is no bound.
	SetLayout   EffectKind = 9 // Set Info.Layout to Value.

	// AppendData is a Write at the object's end. Only requests hold it: the
	// primary resolves it before logging.
	AppendData EffectKind = 10
	// Lost makes Len bytes at Off, which lie within the object, read as BadBlocks
	// until they are overwritten, so that damage is copied as damage and not as
	// zeros. It may take the rest of their blocks with them. No request holds it.
	Lost EffectKind = 11
	// Touch changes nothing. In an entry of an erasure-coded PG it names rows that change
	// in any shard, so that each member's log can tell what another has missed.
	Touch EffectKind = 12
)

// Effect is one change to an object.
type Effect struct {
	Kind       EffectKind
	Space      Space
	Off, Len   int64
	Key, Value string
}

func (k EffectKind) hasRange() bool {
	return k == Write || k == Zero || k == Truncate || k >= AppendData
}

func (k EffectKind) hasText() bool { return SetAttr <= k && k <= SetLayout }

// InRange reports whether key lies from lo up to, not including, hi, where an
// empty hi is no bound.
func InRange(key, lo, hi string) bool { return lo <= key && (hi == "" || key < hi) }

// DataLen is the number of data bytes that effects consume.
func DataLen(effects []Effect) (n int64) {
	for i := range effects {
		if e := &effects[i]; e.Kind == Write || e.Kind == AppendData {
			n += e.Len
		}
	}
	return n
}

// After returns what effects make of an object, as version v written at mtime.
// Without effects the object stays as it is.
func (i Info) After(effects []Effect, v Seq, mtime int64) Info {
	for n := range effects {
		i.Version, i.Mtime = v, mtime
		switch e := &effects[n]; e.Kind {
		case Write:
			if e.Len > 0 {
				i.Size = max(i.Size, e.Off+e.Len)
			}
		case Truncate:
			i.Size = e.Off
		case Remove:
			i = Info{}
		case SetLayout:
			i.Layout = e.Value
		}
	}
	return i
}

// AppendEffects encodes a list of effects.
func AppendEffects(b []byte, effects []Effect) []byte {
	b = codec.Uint(b, len(effects))
	for i := range effects {
		e := &effects[i]
		b = codec.Uint(b, e.Kind)
		if e.Kind.hasRange() {
			b = codec.Uint(codec.Uint(b, e.Off), e.Len)
		}
		if e.Kind.hasText() {
			b = codec.Bytes(codec.Bytes(codec.Uint(b, e.Space), e.Key), e.Value)
		}
	}
	return b
}

// MaxBound bounds the ends of a range of keys. It is one byte more than a key,
// so that the successor of any key can be named.
const MaxBound = rados.MaxOmapKey + 1

// ReadEffects decodes a list of effects.
func ReadEffects(r *codec.Reader) []Effect {
	n := r.Count(rados.MaxSteps, 1)
	if n == 0 {
		return nil
	}
	effects := make([]Effect, n)
	for i := range effects {
		e := &effects[i]
		if e.Kind = EffectKind(r.Byte()); e.Kind < Create || e.Kind > Touch {
			r.Fail()
			return nil
		}
		if e.Kind.hasRange() {
			e.Off, e.Len = int64(r.UpTo(rados.MaxObject)), int64(r.UpTo(rados.MaxObject))
		}
		if e.Kind.hasText() {
			e.Space, e.Key, e.Value = Space(r.UpTo(uint64(Omap))), r.String(MaxBound), r.String(rados.MaxOmapValue)
		}
	}
	return effects
}
