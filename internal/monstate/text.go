package monstate

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/shoal-storage/shoal/rados"
)

const (
	maxNamed    = 8 // Items of one list in a message.
	maxNamedPGs = 3
)

// NameSome joins names, and counts those past the first few.
func NameSome(names []string) string { return nameFirst(names, len(names), maxNamed) }

func nameFirst(names []string, total, limit int) string {
	if total > limit {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:limit], ", "), total-limit)
	}
	return strings.Join(names, ", ")
}

// NameOSDs lists OSDs for a message.
func NameOSDs(ids []rados.OSDID) string {
	var names []string
	for _, id := range ids {
		names = append(names, fmt.Sprintf("osd.%d", id))
	}
	return NameSome(names)
}

// NamePGs describes PGs that exist, and their pools, for a message. There is at least one.
func (s *State) NamePGs(pgs []rados.PGID) string {
	var ids, pools []string
	var seen []rados.PoolID
	for _, pg := range pgs {
		if len(ids) < maxNamedPGs {
			ids = append(ids, pg.String())
		}
		if !slices.Contains(seen, pg.Pool) {
			seen, pools = append(seen, pg.Pool), append(pools, strconv.Quote(s.m.Pool(pg.Pool).Name))
		}
	}
	where := "pool " + pools[0]
	if len(pools) > 1 {
		where = "pools " + NameSome(pools)
	}
	if len(pgs) == 1 {
		return fmt.Sprintf("PG %s of %s", ids[0], where)
	}
	return fmt.Sprintf("%d PGs of %s (%s)", len(pgs), where, nameFirst(ids, len(pgs), maxNamedPGs))
}
