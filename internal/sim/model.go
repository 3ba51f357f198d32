package sim

import (
	"maps"
	"slices"
	"strings"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/rados"
)

// value is an object as a client sees it. It shares no code with the PG or the
// disk, so that it cannot share their mistakes.
type value struct {
	exists bool
	data   string
	attrs  [2]map[string]string
}

func (v value) equal(o value) bool {
	return v.exists == o.exists && v.data == o.data && maps.Equal(v.attrs[0], o.attrs[0]) && maps.Equal(v.attrs[1], o.attrs[1])
}

func within(key, lo, hi string) bool { return key >= lo && (hi == "" || key < hi) }

func (v value) passes(g osdproto.Guard) bool {
	got, set := v.attrs[g.Space][g.Key]
	switch g.Kind {
	case osdproto.Exists:
		return v.exists
	case osdproto.Absent:
		return !v.exists
	case osdproto.AttrIs:
		return set && got == g.Value
	case osdproto.AttrAbsent:
		return !set
	case osdproto.AttrsEmpty:
		return !slices.ContainsFunc(slices.Collect(maps.Keys(v.attrs[g.Space])), func(k string) bool { return within(k, g.Key, g.Value) })
	}
	panic("sim: the model lacks this guard")
}

func sized(data string, size int64) string {
	return (data + strings.Repeat("\x00", max(0, int(size)-len(data))))[:size]
}

func overwritten(data string, off int64, with string) string {
	end := off + int64(len(with))
	data = sized(data, max(int64(len(data)), end))
	return data[:off] + with + data[end:]
}

// write returns what op makes of v, and its outcome.
func (v value) write(op *osdproto.Op) (after value, code rados.Code, guard int) {
	if i := slices.IndexFunc(op.Guards, func(g osdproto.Guard) bool { return !v.passes(g) }); i >= 0 {
		return v, rados.Guard, i
	}
	after = v
	data := string(op.Data.B)
	for _, e := range op.Effects {
		size := int64(len(after.data))
		if e.Kind == object.Remove {
			if !after.exists {
				return v, rados.NoObject, 0
			}
			after = value{}
			continue
		}
		after.exists = true
		switch e.Kind {
		case object.Write:
			after.data, data = overwritten(after.data, e.Off, data[:e.Len]), data[e.Len:]
		case object.AppendData:
			after.data, data = after.data+data[:e.Len], data[e.Len:]
		case object.Zero:
			after.data = overwritten(after.data, e.Off, sized("", e.Len))[:size]
		case object.Truncate:
			after.data = sized(after.data, e.Off)
		case object.SetAttr, object.DeleteAttr, object.DeleteAttrs:
			attrs := map[string]string{}
			for k, val := range after.attrs[e.Space] {
				if e.Kind == object.DeleteAttrs && !within(k, e.Key, e.Value) || e.Kind != object.DeleteAttrs && k != e.Key {
					attrs[k] = val
				}
			}
			if e.Kind == object.SetAttr {
				attrs[e.Key] = e.Value
			}
			after.attrs[e.Space] = attrs
		}
	}
	return after, rados.OK, 0
}

// seen is what the reply to a Get shows.
func seen(r *osdproto.Reply) (v value) {
	if r.Code == rados.NoObject {
		return v
	}
	v.exists, v.data = true, string(r.Data.B)
	for space := range v.attrs {
		v.attrs[space] = map[string]string{}
		for _, a := range r.Answers[1+space].Attrs {
			v.attrs[space][a.Key] = a.Value
		}
	}
	return v
}

// next returns the values that can follow v if call happens now.
func (v value) next(call *Call) []value {
	r := &call.Reply
	if call.request.Kind == osdproto.Read {
		if seen(r).equal(v) {
			return []value{v}
		}
		return nil
	}
	after, code, guard := v.write(&call.request)
	switch {
	case call.Unknown || !call.Done:
		return []value{v, after}
	case r.Code == code && r.Guard == guard && r.Info.Size == int64(len(after.data)):
		return []value{after}
	}
	return nil
}
