package meter

import (
	"cmp"
	"math"
	"slices"

	"github.com/shoal-storage/shoal/internal/imagenames"
	"github.com/shoal-storage/shoal/internal/namespaces"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/rados"
)

// Client is one connection to the cluster, the same at every OSD.
type Client struct {
	rados.Caller
	Instance uint64
}

// Image is a block image. Its name is in its directory.
type Image struct {
	Pool      rados.PoolID
	Namespace string // Of its objects.
	ID        string
}

// imageOf returns the image whose data an object holds, if any.
func imageOf(pool rados.PoolID, key *object.Key) (Image, bool) {
	id, ok := imagenames.OwnerOfData(key.Name)
	if ok {
		_, ok = namespaces.CutAnnex(key.Namespace, namespaces.Images)
	}
	return Image{pool, key.Namespace, id}, ok
}

// Row is the count of one client, image or pool.
type Row[K comparable] struct {
	Of K
	Count
	credit float64 // See count.
}

// Table has the busiest rows, and the sum of the rest.
type Table[K comparable] struct {
	Rows  []Row[K]
	Other Count
}

// Merge adds u, multiplied by scale. Trim has to follow.
func (t *Table[K]) Merge(u *Table[K], scale float64) {
	t.Other.Add(&u.Other, scale)
	for i := range u.Rows {
		row := Row[K]{Of: u.Rows[i].Of}
		row.Add(&u.Rows[i].Count, scale)
		t.Rows = append(t.Rows, row)
	}
}

// Trim unites the rows of each K, puts the busiest first, and keeps at most n.
func (t *Table[K]) Trim(n int) {
	at, rows := make(map[K]int, len(t.Rows)), t.Rows[:0]
	for _, row := range t.Rows {
		if i, ok := at[row.Of]; ok {
			rows[i].Add(&row.Count, 1)
		} else {
			at[row.Of], rows = len(rows), append(rows, row)
		}
	}
	slices.SortStableFunc(rows, func(a, b Row[K]) int { return cmp.Compare(b.Work(), a.Work()) })
	for i := n; i < len(rows); i++ {
		t.Other.Add(&rows[i].Count, 1)
	}
	t.Rows = rows[:min(n, len(rows))]
}

// tallyRows bounds the pools, and the images, that one connection tells apart in a second.
const tallyRows = 64

// count adds c to a row. When there is no room, a newcomer takes the place of the
// idlest, and is credited with its work. So a row that has over 1/tallyRows of all the
// work cannot be kept out, however late it comes.
func (t *Table[K]) count(of K, c *Count) {
	for i := range t.Rows {
		if t.Rows[i].Of == of {
			t.Rows[i].Add(c, 1)
			return
		}
	}
	if len(t.Rows) < tallyRows {
		t.Rows = append(t.Rows, Row[K]{Of: of, Count: *c})
		return
	}
	idlest, least := &t.Rows[0], math.Inf(1)
	for i := range t.Rows {
		if row := &t.Rows[i]; row.Work()+row.credit < least {
			idlest, least = row, row.Work()+row.credit
		}
	}
	t.Other.Add(&idlest.Count, 1)
	*idlest = Row[K]{of, *c, least}
}

func (t *Table[K]) empty() { *t = Table[K]{Rows: t.Rows[:0]} }

// MaxRows bounds each table of a Sample.
const MaxRows = 128

// Sample is the work of a span of time. From Meter.Recent, that is one second.
type Sample struct {
	Total   Count
	Clients Table[Client]
	Images  Table[Image]
	Pools   Table[rados.PoolID]
}

// Merge adds u, multiplied by scale. However often, s stays bounded.
func (s *Sample) Merge(u *Sample, scale float64) {
	s.Total.Add(&u.Total, scale)
	s.Clients.Merge(&u.Clients, scale)
	s.Images.Merge(&u.Images, scale)
	s.Pools.Merge(&u.Pools, scale)
	// The slack lets a row that is spread thinly over the parts add up before it is judged.
	if max(len(s.Clients.Rows), len(s.Images.Rows), len(s.Pools.Rows)) > 8*MaxRows {
		s.Trim(4 * MaxRows)
	}
}

// Trim trims each table.
func (s *Sample) Trim(n int) {
	s.Clients.Trim(n)
	s.Images.Trim(n)
	s.Pools.Trim(n)
}
