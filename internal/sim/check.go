package sim

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/object/memdisk"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/internal/pg"
	"github.com/shoal-storage/shoal/rados"
)

// checkApplied holds after every step: all copies apply the same entry at a
// position, for ever.
func (o *OSD) checkApplied(g *held) {
	st := g.disk.State()
	if st.Promised < o.c.Mon.State.Record(g.ID()).Void {
		return // It may hold what an admin has given up.
	}
	from := max(st.Tail.Seq, min(g.checked, st.Applied.Seq))
	if g.checked = st.Applied.Seq; from == st.Applied.Seq {
		return
	}
	for _, change := range g.disk.History(from, st.Applied.Seq) {
		key := appliedKey{g.ID(), change.Seq}
		if ballot, ok := o.c.applied[key]; ok && ballot != change.Ballot {
			panic(fmt.Sprintf("sim: osd.%d applied %v in PG %v, where another copy applied an entry of ballot %d", o.ID, change.Pos, key.pg, ballot))
		}
		o.c.applied[key] = change.Ballot
	}
}

// checkRecord holds whenever a record is made: its members are whole.
func (c *Cluster) checkRecord(id rados.PGID) {
	r := c.Mon.State.Record(id)
	for _, member := range r.Members {
		if st := c.OSDs[member].Disk(id.Index()).State(); !st.Complete || st.Joined < r.Ballot || st.Seat != r.Seat(member) {
			panic(fmt.Sprintf("sim: PG %v has the record %+v, but osd.%d has %+v", id, r, member, st))
		}
	}
}

// Clean reports whether every PG serves with exactly the copies that placement wants.
func (c *Cluster) Clean() bool {
	m := c.Mon.State.Map()
	for i := range c.Pool.PGs() {
		r := c.Mon.Record(i)
		if r.Ballot == 0 || r.Primary == rados.NoOSD || r.Primary != c.Mon.Primary(i) {
			return false
		}
		if report := c.OSDs[r.Primary].Report(i); !report.Active || report.Ballot != r.Ballot {
			return false
		}
		want := m.Placement(c.Pool.PG(i))
		if len(want) != len(r.Members) || r.Copies() != len(want) || slices.ContainsFunc(want, func(id rados.OSDID) bool { return !m.Up(id) || !slices.Contains(r.Members, id) }) {
			return false
		}
	}
	return true
}

// Heal ends every fault.
func (c *Cluster) Heal() {
	c.tracef("healing")
	c.Net.Loss, c.Net.Repeat, c.Net.Straggle, c.Net.Filter = 0, 0, 0, nil
	c.Net.Mend()
	c.Mon.Repeat, c.Mon.Straggle, c.Mon.Hold, c.Mon.awayUntil = 0, 0, nil, 0
	for _, o := range c.OSDs {
		o.Stuck, o.SlowDisk, o.Deaf, o.Pressed, o.Journal.Room = false, 0, false, false, math.MaxInt64/2
		o.Resume()
		o.Restart()
		o.CatchUp()
	}
	for _, w := range c.watchers {
		w.Idle = true
	}
	for _, cl := range c.Clients {
		if cl.Mute || cl.Filter != nil {
			cl.Break()
		}
		cl.Deaf, cl.Mute, cl.Filter = false, false, nil
		cl.CatchUp()
	}
}

// Verify heals the cluster, and checks that it gets clean and answers every op,
// that the copies agree, and that all that clients saw, with a last read of
// every object and snapshot, is linearizable.
func (c *Cluster) Verify() error {
	c.Heal()
	if err := c.settle(); err != nil {
		return err
	}
	names := map[string]bool{}
	for _, call := range c.calls {
		names[call.request.Key.Name] = true
	}
	reader := c.NewClient()
	for _, name := range slices.Sorted(maps.Keys(names)) {
		reader.Start(name, Get())
		c.readSnapshots(reader, name)
	}
	if err := c.settle(); err != nil {
		return err
	}
	if err := cmp.Or(c.checkHistory(), c.checkNotices()); err != nil {
		return err
	}
	// Without damage the copies must be equal as they are, and a scrub must agree.
	// With damage, an earlier scrub may be in the middle of a repair.
	if !c.tampered {
		if err := c.checkCopies(); err != nil {
			return err
		}
	}
	found, err := c.Scrub()
	switch {
	case err != nil:
		return err
	case !c.tampered && found.Repaired+found.Damaged > 0:
		return fmt.Errorf("a scrub of sound copies found %+v", found)
	}
	return c.checkCopies()
}

// Scrub scrubs the pool and adds up what its PGs found.
func (c *Cluster) Scrub() (total monproto.ScrubResult, err error) {
	round := c.Mon.StartScrub()
	for i := range c.Pool.PGs() {
		var r *monproto.ScrubResult
		for tries := 0; r == nil || r.Round < round; tries++ {
			if tries == 6000 {
				return total, fmt.Errorf("PG %d does not finish its scrub", i)
			}
			c.Run(20 * ms)
			if primary := c.Mon.Primary(i); primary != rados.NoOSD { // A late verdict may have it down for a moment.
				r = c.OSDs[primary].Report(i).Scrub
			}
		}
		total.Objects, total.Repaired, total.Damaged = total.Objects+r.Objects, total.Repaired+r.Repaired, total.Damaged+r.Damaged
		total.Damage = append(total.Damage, r.Damage...)
	}
	return total, nil
}

func (c *Cluster) settle() error {
	var why string
	for range 600 {
		if why = c.unsettled(); why == "" {
			return nil
		}
		c.Run(100 * ms)
	}
	why += fmt.Sprintf("\npool %+v", c.Pool)
	for i := range c.Pool.PGs() {
		why += fmt.Sprintf("\nPG %d: record %+v, placement %v", i, c.Mon.Record(i), c.Mon.State.Map().Placement(c.Pool.PG(i)))
		for _, o := range c.OSDs {
			why += fmt.Sprintf("\n  osd.%d: %+v %+v", o.ID, o.Disk(i).State(), o.Report(i))
		}
	}
	return fmt.Errorf("a minute after the last fault, %s", why)
}

func (c *Cluster) unsettled() string {
	switch {
	case c.Pool.PendingBits != 0:
		return fmt.Sprintf("the pool has %d of %d PGs", c.Pool.PGs(), c.Pool.TargetPGs())
	case !c.Clean():
		return "not every PG is clean"
	case slices.ContainsFunc(c.Clients, func(cl *Client) bool { return !cl.machine.Idle() }):
		return "a client still waits"
	}
	for _, o := range c.OSDs {
		if slices.ContainsFunc(o.conns, func(k *conn) bool { return k.open > 0 }) {
			return fmt.Sprintf("osd.%d still holds an op", o.ID)
		}
		if o.running && o.config.Gathered.Full() {
			return fmt.Sprintf("osd.%d still holds rows that it has gathered", o.ID)
		}
	}
	for i := range c.Pool.PGs() {
		r := c.Mon.Record(i)
		for _, o := range c.OSDs {
			if r.Holed == 0 && len(r.Members) == c.Pool.Size && !slices.Contains(r.Members, o.ID) && o.Disk(i).State().Last.Seq > 0 {
				return fmt.Sprintf("osd.%d keeps a stray copy of PG %d", o.ID, i)
			}
			if why := o.deadClone(i); why != "" {
				return why
			}
		}
		for _, id := range r.Members {
			if c.OSDs[id].Disk(i).State().Applied != c.OSDs[r.Primary].Disk(i).State().Last {
				return fmt.Sprintf("osd.%d has not applied all of PG %d", id, i)
			}
		}
	}
	return ""
}

func (c *Cluster) checkCopies() error {
	show := func(d *memdisk.Disk) string {
		text := dump(d, !c.Pool.Coded())
		if c.Events[split] == 0 {
			return text
		}
		// A copy that split after applying an entry has its result in both halves, and
		// one that split before in only one. Exactly-once writes show in the history.
		return text[:strings.LastIndex(text, "results")]
	}
	for i := range c.Pool.PGs() {
		r := c.Mon.Record(i)
		want := show(c.OSDs[r.Primary].Disk(i))
		for _, id := range r.Members {
			if got := show(c.OSDs[id].Disk(i)); got != want {
				return fmt.Errorf("PG %d: the primary osd.%d has\n%sbut osd.%d has\n%s", i, r.Primary, want, id, got)
			}
		}
		if c.Pool.Coded() {
			if err := c.checkShards(i); err != nil {
				return err
			}
		}
	}
	return nil
}

func dump(d *memdisk.Disk, withData bool) string {
	var b strings.Builder
	for _, o := range d.List(object.Key{}, math.MaxInt) {
		info := d.Stat(o.Key)
		data, _ := read(pg.Parts{{Data: d.Read(o.Key, object.Range{Len: info.Size}), Len: info.Size}}) // Damage shows as '?'.
		if fmt.Fprintf(&b, "%s@%d %+v", o.Key.Name, o.Key.Snap, info); withData {
			fmt.Fprintf(&b, " %q", data.B)
		}
		for _, space := range []object.Space{object.Xattrs, object.Omap} {
			d.Attrs(o.Key, space, "", "", func(a object.Attr) bool {
				fmt.Fprintf(&b, " %d:%s=%s", space, a.Key, a.Value)
				return true
			})
		}
		b.WriteByte('\n')
	}
	fmt.Fprintf(&b, "results %x\n", d.Results().Append(nil))
	return b.String()
}

// effective reports whether a call tells anything about its object.
func (call *Call) effective() bool {
	switch call.Reply.Code {
	case rados.OK, rados.NoObject, rados.Guard, rados.NoSnapshot:
		return true
	}
	return call.Unknown
}

// deadline is the last moment at which a call can take effect. For an abandoned
// write, that is the end of its client's next successful one to the object.
func (call *Call) deadline(calls []*Call) int64 {
	if !call.Unknown {
		return call.to
	}
	last := int64(math.MaxInt64)
	for _, next := range calls {
		if next.client == call.client && next.from > call.to && next.request.Kind == osdproto.Write && next.Reply.Code == rados.OK {
			last = min(last, next.to)
		}
	}
	return last
}

func as[T any](v any) T {
	t, ok := v.(T)
	if !ok {
		panic("sim: a value of a foreign type")
	}
	return t
}

var model = (&porcupine.NondeterministicModel{
	Init:  func() []any { return []any{value{}} },
	Equal: func(a, b any) bool { return as[value](a).equal(as[value](b)) },
	Step: func(state, call, _ any) (next []any) {
		for _, v := range as[value](state).next(as[*Call](call)) {
			next = append(next, v)
		}
		return next
	},
}).ToModel()

func (c *Cluster) checkHistory() error {
	byName := map[string][]*Call{}
	for _, call := range c.calls {
		if call.Reply.Code == rados.Corrupt && !c.tampered {
			return fmt.Errorf("%v found damage where there is none", describe(&call.request))
		}
		if call.effective() {
			byName[call.request.Key.Name] = append(byName[call.request.Key.Name], call)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		calls := byName[name]
		history, err := c.snapshotHistory(calls)
		for _, call := range calls {
			if call.request.Snap == 0 {
				history = append(history, porcupine.Operation{Input: call, Call: call.from, Return: call.deadline(calls)})
			}
		}
		if err == nil {
			result := porcupine.CheckOperationsTimeout(model, history, 5*time.Minute)
			if result == porcupine.Ok {
				continue
			}
			err = fmt.Errorf("it is not linearizable (%s)", result)
		}
		var b strings.Builder
		for _, call := range calls {
			r := &call.Reply
			fmt.Fprintf(&b, "\n[%d, %d] client %d %s: %v size=%d %q %v unknown=%v",
				call.from, call.to, call.client.id, describe(&call.request), r.Code, r.Info.Size, r.Data.B, r.Answers, call.Unknown)
		}
		return fmt.Errorf("the history of %s: %w:%s", name, err, b.String())
	}
	return nil
}
