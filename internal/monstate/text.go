package monstate

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/shoal-storage/shoal/rados"
)

const (
	maxNamed    = 8 // Items of one list in a message.
	maxNamedPGs = 3
	maxText     = 255 // Bytes in an address, and characters in a reason, an event or an audit entry.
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

// Printable makes text short and safe to show in a terminal.
func Printable(text string) string {
	n := 0
	return strings.Map(func(r rune) rune {
		if n++; n > maxText {
			return -1
		}
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, text)
}

// shorten is Printable, but shows where it has cut.
func shorten(text string) string {
	if runes := []rune(text); len(runes) > maxText {
		text = string(runes[:maxText-3]) + "..."
	}
	return Printable(text)
}
