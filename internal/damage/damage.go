// Package damage has what OSDs, monitors and clients must say alike of data that
// no member holds intact.
package damage

import (
	"fmt"
	"strings"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
)

const spanFormat = "bytes %d to %d are damaged"

func span(first, last int64) string { return fmt.Sprintf(spanFormat, first, last) }

// Detail is the text of a read's error, for the bytes from first to last. The pool
// is nil if it has been removed.
func Detail(pool *clustermap.Pool, first, last int64) string {
	if pool != nil && pool.Coded() {
		return span(first, last) + ", and too few shards in use are intact to rebuild them"
	}
	return span(first, last) + ", and no copy in use has them intact"
}

// Shift moves the range in a text that starts with a Detail. It leaves others as they are.
func Shift(text string, by int64) string {
	var first, last int64
	if _, err := fmt.Sscanf(text, spanFormat, &first, &last); err != nil {
		return text
	}
	return strings.Replace(text, span(first, last), span(first+by, last+by), 1)
}

// Elsewhere says which OSDs may still hold an intact copy or shard of a pool's
// damaged object, and how to have it used. It is empty if there are none.
func Elsewhere(m *clustermap.Map, pool string) string {
	const named = 8
	var names []string
	id := "ID"
	for _, osd := range m.OSDs {
		if (!osd.Up || !osd.In) && osd.Reason != monproto.LostReason {
			names, id = append(names, fmt.Sprintf("osd.%d", osd.ID)), fmt.Sprint(int(osd.ID))
		}
	}
	if len(names) == 0 {
		return ""
	} else if len(names) > 1 {
		id = "ID"
	}
	list := strings.Join(names[:min(len(names), named)], ", ")
	if len(names) > named {
		list += fmt.Sprintf(" and %d more", len(names)-named)
	}
	piece := "copy"
	if p := m.PoolNamed(pool); p != nil && p.Coded() {
		piece = "shard"
	}
	return fmt.Sprintf("an OSD that is down or out (%s) may still hold an intact %s: start it, then run `shoal osd in %s`, `shoal wait` and `shoal scrub %s`",
		list, piece, id, pool)
}
