package pg

import (
	"slices"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/rados"
)

// forgetMark says that the entries up to seq were logged before the time at.
type forgetMark struct {
	seq object.Seq
	at  Time
}

// write logs op's outcome, unless it is a duplicate. A refusal is logged too,
// so that a late duplicate cannot succeed.
func (p *PG) write(s *Step, op *Op) bool {
	l := p.lead
	if result, done := p.disk.Results().Lookup(op.Request); done {
		p.answerResult(s, op, result)
		return true
	}
	if sl := l.requests[requestID{op.Request.Client, op.Request.ID}]; sl != nil {
		sl.repeats = append(sl.repeats, op)
		return true
	}
	if p.windowFull() || p.closed() || p.liveMembers() < l.record.W {
		return false
	}
	size := p.roomNeeded(op)
	roomy, known := p.roomFor(s, op, size)
	if !known {
		return false
	}

	sl := &slot{op: op, earlier: l.objects[op.Key]}
	e := &sl.entry
	*e = object.Entry{Pos: object.Pos{Ballot: l.ballot, Seq: p.last + 1}, Key: op.Key, Mtime: op.Mtime, Request: op.Request}
	var before object.Info
	if sl.earlier != nil {
		before = sl.earlier.info
	} else if op.Kind == osdproto.Write {
		before = p.disk.Stat(op.Key)
	}
	refusal := p.resolve(sl, before)
	if refusal.Code == rados.OK && !roomy {
		refusal.Code = rados.NoSpace
	}
	if refusal.Code == rados.OK && p.code != nil && len(e.Effects) > 0 {
		var done bool
		if refusal.Code, done = p.encode(s, sl, before); !done {
			return true
		}
	}
	if s.Now > p.forget.at+object.ForgetAfter {
		e.Forget, p.forget = p.forget.seq, forgetMark{p.applied, s.Now}
	}
	if refusal.Code == rados.OK {
		// What stores nothing may still rewrite some parity, and must work on a full disk.
		if p.append(e, op.Reserve || size == 0 && p.code != nil) == nil {
			p.noteUnsettled(s, e)
			p.replicate(s, sl, size)
			return true
		}
		s.spend(sl)
		if soon := p.roomSoon(); soon > 0 && size <= soon {
			return false
		}
		refusal.Code = rados.NoSpace
	}
	refusal.Version, refusal.Size = before.Version, before.Size
	e.Result, e.Effects, e.Data, e.Lineage, sl.earlier = refusal, nil, buf.Buf{}, object.Lineage{}, nil
	if p.append(e, true) != nil {
		p.answerCode(s, op, rados.NoSpace)
		return true
	}
	p.replicate(s, sl, 0)
	return true
}

// resolve checks an op against the object as its pending entries will leave it,
// and fills in the entry. It returns the refusal, if there is one.
func (p *PG) resolve(sl *slot, before object.Info) object.Result {
	op, e := sl.op, &sl.entry
	if op.Kind == osdproto.Cancel {
		return object.Result{Code: rados.Cancelled}
	}
	if code := p.barred(op); code != rados.OK {
		return object.Result{Code: code}
	}
	if op.Set != 0 && before.Set != 0 && op.Set != before.Set {
		return object.Result{Code: rados.Invalid}
	}
	v := view{disk: p.disk, key: op.Key, info: before, pending: sl.earlier, applied: p.applied}
	if i, ok := v.check(op.Guards); !ok {
		return object.Result{Code: rados.Guard, Guard: i}
	}
	effects, info, code := placeAppends(op.Effects, before, e.Seq, e.Mtime)
	if code != rados.OK {
		return object.Result{Code: code}
	}
	if !op.Reserve && (p.pool.BytesFull && info.Size > before.Size || p.pool.ObjectsFull && info.Exists() && !before.Exists()) {
		return object.Result{Code: rados.OverQuota}
	}
	if e.Prev, e.Effects, e.Data = before.Version, effects, op.Data; len(effects) > 0 {
		e.Lineage = p.lineage(sl, before)
	}
	if e.Born != 0 && p.deletesTooManyShared(e) {
		return object.Result{Code: rados.TooLarge, Guard: osdproto.SharedKeysLimit}
	}
	sl.info = e.After(before)
	e.Result = object.Result{Version: info.Version, Size: info.Size}
	return object.Result{}
}

// placeAppends turns appends into writes, and returns what the effects make of an object.
func placeAppends(effects []object.Effect, info object.Info, v object.Seq, mtime int64) ([]object.Effect, object.Info, rados.Code) {
	own := false
	for i := range effects {
		switch f := &effects[i]; {
		case f.Kind == object.Remove && !info.Exists():
			return nil, info, rados.NoObject
		case f.Kind != object.AppendData:
		case info.Size+f.Len > rados.MaxObject:
			return nil, info, rados.TooLarge
		default:
			if !own { // The op stays as it came, since another ballot may run it again.
				effects, own = slices.Clone(effects), true
			}
			effects[i].Kind, effects[i].Off = object.Write, info.Size
		}
		info = info.After(effects[i:i+1], v, mtime)
	}
	return effects, info, rados.OK
}
