package monstate

import (
	"fmt"
	"slices"

	"github.com/shoal-storage/shoal/internal/coding"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/pgrecord"
	"github.com/shoal-storage/shoal/rados"
)

// noteFormer keeps Former up to date as r replaces the record.
func (pg *pgState) noteFormer(r pgrecord.Record, size int) {
	if r.Copies() >= size {
		pg.Former = nil
		return
	}
	former := distinctOSDs(slices.Concat(pg.Former, pg.Record.Members))
	pg.Former = dropOSDs(former, r.Members)
}

// forgetFormer notes that some OSDs have no copies that count.
func (s *State) forgetFormer(ids []rados.OSDID) {
	for _, pgs := range s.pgs {
		for i := range pgs {
			pgs[i].Former = dropOSDs(pgs[i].Former, ids)
		}
	}
}

// peering reports whether a ballot that is under way may yet replace a PG's record.
func (s *State) peering(pg *pgState) bool { return pg.Begun > max(pg.Record.Ballot, s.barred) }

// survey begins the answer to a question about some OSDs.
func (s *State) survey(ids []rados.OSDID) (rados.Safety, error) {
	safety := rados.Safety{OSDs: distinctOSDs(ids)}
	if len(ids) == 0 {
		return safety, rados.Errorf(rados.Invalid, "no OSD was named")
	}
	for _, id := range ids {
		if _, err := s.osd(id); err != nil && !s.m.Removed(id) {
			return safety, err
		}
	}
	for pg := range allPGs(s.m) {
		if r := s.Record(pg); overlap(r.Members, ids) {
			safety.PGs++
			if slices.Contains(ids, r.Primary) && s.m.Up(r.Primary) {
				safety.Leads++
			}
		}
	}
	return safety, nil
}

// SafeToDestroy judges whether the disks of some OSDs can be wiped. A yes holds
// for as long as they are out, since no ballot makes such an OSD a member.
func (s *State) SafeToDestroy(ids []rados.OSDID) (rados.Safety, error) {
	safety, err := s.survey(ids)
	if err != nil {
		return safety, err
	}
	var in, kept []rados.OSDID // Kept are those whose older copies have not been given up.
	for _, id := range safety.OSDs {
		osd := s.m.OSD(id)
		if osd != nil && osd.In {
			in = append(in, id)
		}
		if osd != nil && osd.Reason != monproto.LostReason {
			kept = append(kept, id)
		}
	}
	var held, short, holed []rados.PGID
	for id := range allPGs(s.m) {
		_, pg, _ := s.pg(id)
		switch r := s.Record(id); {
		case overlap(r.Members, ids):
			held = append(held, id)
		case overlap(pg.Former, kept) && r.Copies() < s.m.Pool(id.Pool).Size:
			short = append(short, id)
		case r.Holed != 0 && kept != nil:
			holed = append(holed, id)
		}
	}
	names := NameOSDs(safety.OSDs)
	switch {
	case in != nil:
		safety.Reason = fmt.Sprintf("placement still uses %s; run `shoal osd drain %d`, or `shoal osd replace %[2]d NEW`", NameOSDs(in), in[0])
	case held != nil:
		safety.Passing = true
		safety.Reason = fmt.Sprintf("%s still count on a copy on %s; `shoal osd drain %d` waits for those to move, and `shoal status` says what holds them up",
			s.NamePGs(held), names, safety.OSDs[0])
	case short != nil:
		safety.Passing = true
		safety.Reason = fmt.Sprintf("the copies of %s that %s held have not been made again; `shoal status` shows the recovery, and if the disk is gone, `shoal osd lost %d` gives them up",
			s.NamePGs(short), names, kept[0])
	case holed != nil:
		safety.Reason = fmt.Sprintf("there is damage in %s that an older copy on %s might mend; `shoal scrub %s` lists it, and once the OSD is stopped, `shoal osd lost %d` gives its copies up",
			s.NamePGs(holed), names, s.m.Pool(holed[0].Pool).Name, kept[0])
	default:
		safety.Safe = true
	}
	return safety, nil
}

// OKToStop judges whether every PG that has some OSDs goes on serving without
// them. It counts on no OSD that is in maintenance, or for which alive is false.
func (s *State) OKToStop(ids []rados.OSDID, alive func(rados.OSDID) bool) (rados.Safety, error) {
	safety, err := s.survey(ids)
	if err != nil {
		return safety, err
	}
	running := slices.DeleteFunc(slices.Clone(safety.OSDs), func(id rados.OSDID) bool { return !s.m.Up(id) })
	var stuck, unsettled []rados.PGID
	var why string
	var absent []rados.OSDID
	fewest := map[rados.PoolID]int{} // The fewest copies or shards that a stuck PG would have.
	for id := range allPGs(s.m) {
		pool, pg, _ := s.pg(id)
		members, placed := pg.Record.Members, s.m.Placement(id)
		if !overlap(members, running) && !overlap(placed, running) {
			continue
		}
		// It takes min_size to serve, and a peering quorum to be allowed to.
		lacks := func(r pgrecord.Record) bool {
			rest := dropOSDs(r.Members, running)
			away := slices.DeleteFunc(slices.Clone(rest), func(o rados.OSDID) bool { return s.m.Up(o) && !s.m.OSD(o).Maintenance && alive(o) })
			left, need := r.Count(among(dropOSDs(rest, away))), max(pool.MinSize, r.PeeringQuorum())
			if left >= need || len(rest) == len(r.Members) {
				return false
			}
			lapsed := slices.DeleteFunc(slices.Clone(placed), s.m.Up) // These have ceased to be members.
			if absent = append(append(absent, away...), dropOSDs(lapsed, ids)...); why == "" {
				why = fmt.Sprintf("PG %v would have %d of the %d %s that it needs", id, left, need, coding.Pieces(pool))
			}
			if least, ok := fewest[pool.ID]; !ok || left < least {
				fewest[pool.ID] = left
			}
			return true
		}
		// A PG that is on the move may have its placement for members at any moment.
		arriving := pg.Record.Ballot == 0 || len(placed) == pool.Size && !slices.ContainsFunc(placed, func(o rados.OSDID) bool { return !s.m.Up(o) })
		switch {
		case lacks(pg.Record), arriving && lacks(pgrecord.Record{Members: placed, W: pool.WriteQuorum(len(placed))}):
			stuck = append(stuck, id)
		case s.peering(pg):
			unsettled = append(unsettled, id)
		}
	}
	switch {
	case stuck != nil:
		safety.Reason = fmt.Sprintf("%s would stop serving (%s); ", s.NamePGs(stuck), why)
		if absent != nil {
			safety.Reason += fmt.Sprintf("first bring back %s, which may be down, silent or in maintenance", NameOSDs(distinctOSDs(absent)))
		} else {
			safety.Reason += "stop fewer OSDs, let `shoal wait` finish a recovery, or move the copies away with `shoal osd drain`"
		}
		safety.Reason += s.lowerAdvice(fewest)
	case unsettled != nil:
		safety.Passing, safety.Reason = true, fmt.Sprintf("the members of %s are about to change; run `shoal wait`, and ask again", s.NamePGs(unsettled))
	default:
		safety.Safe = true
	}
	return safety, nil
}

// lowerAdvice gives the highest min sizes with which pools serve on so few shards.
// It is empty unless that is all they need, since a lower one has its risk.
func (s *State) lowerAdvice(fewest map[rados.PoolID]int) string {
	var commands []string
	risk := ""
	for _, pool := range s.m.Pools {
		switch left, stuck := fewest[pool.ID]; {
		case !stuck:
		case !pool.Coded() || left < pool.Erasure.Data:
			return ""
		default:
			commands = append(commands, fmt.Sprintf("`shoal pool set %s min_size %d`", pool.Name, left))
			if left == pool.Erasure.Data {
				risk = ", though with no shard to spare"
			}
		}
	}
	return "; they would serve on after " + NameSome(commands) + risk
}
