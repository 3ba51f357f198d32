package mon

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/shoal-storage/shoal/internal/coding"
	"github.com/shoal-storage/shoal/internal/damage"
	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/internal/namespaces"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/internal/units"
	"github.com/shoal-storage/shoal/rados"
)

const (
	nearFullPercent = 85
	// An OSD is nearly full below lowRoom however little it holds, and full below
	// noRoom, where a stripe no longer fits.
	lowRoom = 24 << 20
	noRoom  = 8 << 20

	// manyRepairs marks a disk that is failing. A few are part of any disk's life.
	manyRepairs = 10

	maxNamedDamage = 3
)

// pgChecks describes the states other than clean, worst first. In next, {PG}
// stands for one of the PGs.
var pgChecks = []struct {
	name       checkName
	state      rados.PGState
	severity   rados.Health
	what, next string
}{
	{"pg_down", rados.PGDown, rados.HealthError, "down, with too few complete copies up", ""}, // See reviveAdvice.
	{"pg_unknown", rados.PGUnknown, rados.HealthWarn, "without a recent report", "wait a few seconds, then check that the OSDs are running"},
	{"pg_peering", rados.PGPeering, rados.HealthWarn, "peering", "run `shoal wait`; if this lasts, `shoal pg query {PG}` says what it is doing"},
	{"pg_degraded", rados.PGDegraded, rados.HealthWarn, "short of copies", ""}, // See restoreAdvice.
	{"pg_recovering", rados.PGRecovering, rados.HealthWarn, "recovering", "run `shoal wait`; `shoal config set recovery_limit SIZE` changes the pace"},
}

// judge fills in the checks, the health and what is pending.
func (s *survey) judge() {
	st := &s.status
	s.checkMonitors()
	s.checkOSDs()
	s.checkPGs()
	var pending []string
	for _, c := range st.Checks {
		pending = append(pending, c.Cause)
	}
	pending = append(pending, s.pendingReshapes()...)
	pending = append(pending, s.pendingPools()...)
	pending = append(pending, s.pendingBalance()...)
	st.Settled, st.Pending = len(pending) == 0, strings.Join(pending, "; ")

	// Waiting does not help these.
	s.checkDamagedOSDs()
	s.checkDamage()
	s.checkPlaces()
	s.checkCapacity()
	s.checkQuotas()
	s.checkDisks()
	s.checkSlowOps()
	s.checkMaintained()
	s.checkClocks()

	st.Health = rados.HealthOK
	slices.SortStableFunc(st.Checks, func(a, b rados.Check) int { return rank(b.Severity) - rank(a.Severity) })
	if len(st.Checks) > 0 {
		st.Health = st.Checks[0].Severity
	}
}

func rank(h rados.Health) int {
	return slices.Index([]rados.Health{rados.HealthOK, rados.HealthWarn, rados.HealthError}, h)
}

// checkName is what scripts go by. Each is a constant, which api/checks.txt records.
type checkName string

func (s *survey) add(name checkName, severity rados.Health, cause, next string) {
	s.status.Checks = append(s.status.Checks, rados.Check{Name: string(name), Severity: severity, Cause: cause, Next: next})
}

func isOrAre(n int) string {
	if n == 1 {
		return " is "
	}
	return " are "
}

// osdsThat lists the OSDs that match, and says that they are what.
func (s *survey) osdsThat(what string, match func(rados.OSDStatus) bool) (ids []rados.OSDID, cause string) {
	for _, osd := range s.status.OSDs {
		if match(osd) {
			ids = append(ids, osd.ID)
		}
	}
	return ids, monstate.NameOSDs(ids) + isOrAre(len(ids)) + what
}

// details says something in brackets of each of some OSDs.
func details(ids []rados.OSDID, of func(rados.OSDID) string) string {
	if len(ids) == 1 {
		return " (" + of(ids[0]) + ")"
	}
	var each []string
	for _, id := range ids {
		each = append(each, fmt.Sprintf("osd.%d: %s", id, of(id)))
	}
	return " (" + monstate.NameSome(each) + ")"
}

func (s *survey) reason(id rados.OSDID) string {
	if s.isDamaged(id) {
		return "it is damaged: " + s.reports.damaged[id].cause
	}
	return s.m.OSD(id).Reason
}

func (s *survey) checkMonitors() {
	var away []string
	for _, mon := range s.status.Monitors {
		if !mon.InQuorum || mon.Learner {
			away = append(away, fmt.Sprintf("mon.%d", mon.ID))
		}
	}
	if len(away) > 0 {
		s.add("mon_down", rados.HealthWarn, monstate.NameSome(away)+isOrAre(len(away))+"out of the quorum",
			"start each one that is stopped, and read its log if it stays out")
	}
}

func (s *survey) checkOSDs() {
	if ids, cause := s.osdsThat("down", func(o rados.OSDStatus) bool { return o.In && !o.Up }); ids != nil {
		next := "start each one, and read its log if it stays down; "
		if stopped := s.undamaged(ids); len(stopped) == 0 {
			next = "a damaged OSD stays down until it is rebuilt; "
		} else if len(stopped) < len(ids) {
			next = "start " + monstate.NameOSDs(stopped) + ", and read the log of any that stays down; "
		}
		s.add("osd_down", rados.HealthWarn, cause+details(ids, s.reason), next+s.outlook(ids[0]))
	}
	if ids, cause := s.osdsThat("not reporting", func(o rados.OSDStatus) bool { return o.In && o.Up && !o.Reporting }); ids != nil {
		s.add("osd_silent", rados.HealthWarn, cause, "wait a few seconds, then check that each one runs and can reach the monitors")
	}
}

// outlook says what will become of an OSD that stays down.
func (s *survey) outlook(id rados.OSDID) string {
	if s.m.OSD(id).Maintenance {
		return fmt.Sprintf("osd.%d is in maintenance, so it is not marked out", id)
	}
	left := s.m.Settings.OutAfter
	a := s.reports.absent[id]
	timed := left != 0 && a != nil && a.upFrom == s.m.OSD(id).UpFrom
	switch {
	case timed && a.heldBy != nil:
		return heldIn(id, a.heldBy.Error())
	case !s.canGoOut([]rados.OSDID{id}):
		return heldIn(id, "a pool would have too few places")
	case left == 0:
		return fmt.Sprintf("out_after is never, so only `shoal osd out %d` has the copies of osd.%[1]d made elsewhere", id)
	case timed:
		left -= s.now.Sub(a.since)
	}
	return fmt.Sprintf("if other OSDs can take its copies, osd.%d is marked out in %v, or now with `shoal osd out %[1]d`",
		id, max(left, time.Second).Round(time.Second))
}

func heldIn(id rados.OSDID, why string) string {
	return fmt.Sprintf("osd.%d is not marked out because %s: add an OSD, or give a new disk its place with `shoal osd replace %[1]d NEW`", id, why)
}

// cause says that some PGs are what, and whom they wait for.
func (s *survey) cause(t *trouble, what string) string {
	cause := s.state.NamePGs(t.pgs) + isOrAre(len(t.pgs)) + s.reword(t, what)
	if len(t.osds) > 0 {
		cause += " (waiting for " + monstate.NameOSDs(slices.Sorted(maps.Keys(t.osds))) + ")"
	}
	return cause
}

func (s *survey) checkPGs() {
	if t := &s.cramped; t.pgs != nil {
		s.add("pg_no_room", rados.HealthWarn, s.cause(t, "held up by a new copy that has no room"),
			"remove data or add OSDs, or take back an OSD that is out with `shoal osd in ID`; copying then goes on by itself")
	}
	for _, c := range pgChecks {
		if t := s.troubled[c.state]; t != nil {
			var next string
			switch c.state {
			case rados.PGDown:
				next = s.reviveAdvice(t)
			case rados.PGDegraded:
				next = s.reword(t, s.restoreAdvice(t))
			default:
				next = strings.ReplaceAll(c.next, "{PG}", t.pgs[0].String())
			}
			s.add(c.name, c.severity, s.cause(t, c.what), next)
		}
	}
	s.checkInactive()
}

func (s *survey) checkDamagedOSDs() {
	for _, id := range slices.Sorted(maps.Keys(s.reports.damaged)) {
		d, osd := s.reports.damaged[id], s.m.OSD(id)
		if osd == nil || osd.UpFrom != d.upFrom {
			continue
		}
		next := "keep it running: it is about to be rebuilt from the other OSDs"
		if err := s.checkRebuild(id, osd.Disk); err != nil {
			next = err.Error()
		}
		s.add("osd_damaged", rados.HealthWarn, fmt.Sprintf("osd.%d is damaged (%s), and waits to be rebuilt", id, d.cause), next)
	}
}

func (s *survey) checkDamage() {
	for _, pool := range s.status.Pools {
		if pool.Damaged == 0 {
			continue
		}
		objects := "objects"
		if pool.Damaged == 1 {
			objects = "object"
		}
		cause := fmt.Sprintf("no copy in use is intact of %d %s in pool %q", pool.Damaged, objects, pool.Name)
		if pool.EC != "" {
			cause = fmt.Sprintf("too few shards are intact of %d %s in pool %q", pool.Damaged, objects, pool.Name)
		}
		var names []string
		for _, d := range s.damaged[pool.ID] {
			names = append(names, describeDamage(d, coding.Pieces(s.m.Pool(pool.ID))))
		}
		if more := pool.Damaged - int64(len(names)); names != nil && more > 0 {
			cause += fmt.Sprintf(": %s and %d more", strings.Join(names, ", "), more)
		} else if names != nil {
			cause += ": " + strings.Join(names, ", ")
		}
		cure := "write each one again or remove it"
		if slices.ContainsFunc(s.damaged[pool.ID], func(d rados.Damage) bool { return d.InSnapshot }) {
			cure += ", and remove the snapshots that show a damaged version"
		}
		next := fmt.Sprintf("%s, then run `shoal scrub %s`, which lists those that remain", cure, pool.Name)
		if first := damage.Elsewhere(s.m, pool.Name); first != "" {
			next = first + "; only if that does not help, " + next
		}
		s.add(checkObjectDamaged, rados.HealthError, cause, next)
	}
}

// checkObjectDamaged is the one check that names objects.
const checkObjectDamaged = "object_damaged"

func describeDamage(d rados.Damage, pieces string) string {
	if _, part := namespaces.CutAnnex(d.Namespace, osdproto.PartsNamespace); part {
		return fmt.Sprintf("a part of a striped object (`shoal pg query %s` names the object, or says that the part is garbage)", d.PG)
	}
	name, where := fmt.Sprintf("%.200q", d.Name), "its "+pieces+" differ"
	if d.Namespace != "" {
		name += fmt.Sprintf(" in namespace %q", d.Namespace)
	}
	if d.InSnapshot {
		name += " in a snapshot"
	}
	if d.Length > 0 {
		where = fmt.Sprintf("bytes %d to %d", d.Offset, d.Offset+d.Length-1)
	}
	return fmt.Sprintf("%s (PG %s, %s)", name, d.PG, where)
}

func (s *survey) checkPlaces() {
	next := s.placesAdvice()
	if t := &s.unplaced; t.pgs != nil {
		s.add("pg_unplaced", rados.HealthWarn,
			s.cause(t, "short of copies, with too few OSDs in to hold them"), next)
	}
	if t := &s.stranded; t.pgs != nil {
		s.add("osd_not_drained", rados.HealthWarn, fmt.Sprintf(s.reword(t, "copies")+" of %s stay on %s, with too few OSDs in to take them",
			s.state.NamePGs(t.pgs), monstate.NameOSDs(slices.Sorted(maps.Keys(t.osds)))), next)
	}
}

// nearFull goes by what an OSD can really take, which its index's file system
// may make less than its device suggests.
func nearFull(used, room int64) bool {
	return room < lowRoom || room < (used+room)/100*(100-nearFullPercent)
}

// poolsOn names the pools that have copies on some OSDs.
func (s *survey) poolsOn(ids []rados.OSDID) string {
	var names []string
	for _, pool := range s.m.Pools {
		for i := range pool.PGs() {
			if slices.ContainsFunc(s.state.Record(pool.PG(i)).Members, func(id rados.OSDID) bool { return slices.Contains(ids, id) }) {
				names = append(names, fmt.Sprintf("%q", pool.Name))
				break
			}
		}
	}
	return monstate.NameSome(names)
}

func (s *survey) checkCapacity() {
	const next = "remove data or add OSDs; if the device itself has space, free some on the file system under the OSD's folder"
	room := func(id rados.OSDID) string { return units.Format(s.reports.osds[id].room) + " left" }
	known := func(o rados.OSDStatus) bool { return o.Up && o.Size > 0 }
	if ids, cause := s.osdsThat("full", func(o rados.OSDStatus) bool { return known(o) && o.Room < noRoom }); ids != nil {
		if cause += details(ids, room); s.poolsOn(ids) != "" {
			cause += ", so writes to " + s.poolsOn(ids) + " may be refused"
		}
		s.add("osd_full", rados.HealthError, cause, next+"; reads and removals work, and writes resume by themselves")
	}
	if ids, cause := s.osdsThat("nearly full", func(o rados.OSDStatus) bool { return known(o) && o.Room >= noRoom && nearFull(o.Used, o.Room) }); ids != nil {
		s.add("osd_nearfull", rados.HealthWarn, cause+details(ids, room), next)
	}
	for _, mon := range s.status.Monitors {
		if 0 <= mon.Free && mon.Free < warnFree {
			s.add("mon_nearfull", rados.HealthWarn, fmt.Sprintf("the file system of mon.%d has %s free", mon.ID, units.Format(mon.Free)),
				fmt.Sprintf("free some space there: the monitor pauses while less than %s is free", units.Format(pauseFree)))
		}
	}
	if len(s.status.OSDs) == 0 {
		s.add("no_osds", rados.HealthWarn, "no OSD has joined the cluster", "give the cluster a disk with `shoal osd add DEVICE`")
	}
}

func (s *survey) checkDisks() {
	if ids, cause := s.osdsThat("slow", func(o rados.OSDStatus) bool { return o.Slow }); ids != nil {
		s.add("osd_slow", rados.HealthWarn, cause+details(ids, s.reason),
			fmt.Sprintf("other OSDs lead its PGs meanwhile; check its disk and network, and if this lasts, move its copies with `shoal osd out %d`", ids[0]))
	}
	repairs := func(id rados.OSDID) string {
		return fmt.Sprintf("%d repairs since it started", s.reports.osds[id].repaired)
	}
	if ids, cause := s.osdsThat("losing data that other OSDs make good", func(o rados.OSDStatus) bool {
		return o.In && o.Up && o.Repaired >= manyRepairs
	}); ids != nil {
		s.add("osd_repairs", rados.HealthWarn, cause+details(ids, repairs),
			fmt.Sprintf("run `shoal scrub POOL` on each pool; if the count grows, retire the disk with `shoal osd drain %d`; a restart resets it", ids[0]))
	}
}
