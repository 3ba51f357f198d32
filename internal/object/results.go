package object

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/rados"
)

// ClientID is random and not zero. A client takes a new one whenever it starts.
type ClientID uint64

// Request identifies a write, however often it is sent.
type Request struct {
	Client ClientID
	ID     uint64 // From 1.
	Lowest uint64 // The client has its answer to every id below this. At most ID.
}

const (
	// Window bounds ID-Lowest, and so the results kept for one client. A client
	// that reaches it, behind one stuck op, goes on under a new ClientID.
	Window = 4096
	// ResendLimit is how long after its first send a write may be sent again.
	ResendLimit = time.Hour
	// ForgetAfter is the least time for which a silent client's results stay.
	ForgetAfter = 6 * ResendLimit
)

// Append encodes q.
func (q Request) Append(b []byte) []byte {
	return codec.Uint(codec.Uint(codec.Fixed(b, q.Client), q.ID), q.ID-q.Lowest)
}

// ReadRequest decodes a Request.
func ReadRequest(r *codec.Reader) Request {
	q := Request{Client: ClientID(r.Fixed()), ID: r.Uint()}
	q.Lowest = q.ID - r.UpTo(min(q.ID, Window))
	return q
}

// Result is the outcome of a write.
type Result struct {
	Code    rados.Code
	Guard   int // Which guard failed, if Code is rados.Guard.
	Version Seq // The object's, afterwards.
	Size    int64
}

// Append encodes res.
func (res Result) Append(b []byte) []byte {
	return codec.Uint(codec.Uint(codec.Uint(codec.Uint(b, res.Code), res.Guard), res.Version), res.Size)
}

// ReadResult decodes a Result.
func ReadResult(r *codec.Reader) Result {
	return Result{Code: rados.Code(r.Byte()), Guard: int(r.UpTo(rados.MaxSteps)), Version: Seq(r.Uint()), Size: r.Int()}
}

// Results is a PG's memory of its clients' writes, as of its applied point.
type Results map[ClientID]*ClientResults

// ClientResults is one client's row in Results.
type ClientResults struct {
	Lowest  uint64
	LastSeq Seq      // The client's latest entry.
	Answers []Answer // By ID, none below Lowest.
}

// Answer is the result of one id.
type Answer struct {
	ID     uint64
	Result Result
}

func (c *ClientResults) search(id uint64) (int, bool) {
	return slices.BinarySearchFunc(c.Answers, id, func(a Answer, id uint64) int { return cmp.Compare(a.ID, id) })
}

// Lookup reports whether q must not run, and what to answer instead: its
// result, or rados.Stale if its client has said that it has the answer.
func (t Results) Lookup(q Request) (Result, bool) {
	c := t[q.Client]
	if c == nil {
		return Result{}, false
	}
	if q.ID < c.Lowest {
		return Result{Code: rados.Stale}, true
	}
	if i, ok := c.search(q.ID); ok {
		return c.Answers[i].Result, true
	}
	return Result{}, false
}

// Apply records e. It returns the clients that e made it forget.
func (t Results) Apply(e *Entry) (forgotten []ClientID) {
	if e.Forget != 0 {
		for id, c := range t {
			if c.LastSeq <= e.Forget {
				delete(t, id)
				forgotten = append(forgotten, id)
			}
		}
		slices.Sort(forgotten)
	}
	q := e.Request
	if q.Client == 0 {
		return forgotten
	}
	c := t[q.Client]
	if c == nil {
		c = &ClientResults{}
		t[q.Client] = c
	}
	c.LastSeq, c.Lowest = e.Seq, max(c.Lowest, q.Lowest)
	answered, _ := c.search(c.Lowest)
	c.Answers = slices.Delete(c.Answers, 0, answered)
	if i, ok := c.search(q.ID); !ok && q.ID >= c.Lowest {
		c.Answers = slices.Insert(c.Answers, i, Answer{q.ID, e.Result})
	}
	return forgotten
}

// Clone returns a copy that shares nothing with t.
func (t Results) Clone() Results {
	out := make(Results, len(t))
	for id, c := range t {
		out[id] = &ClientResults{Lowest: c.Lowest, LastSeq: c.LastSeq, Answers: slices.Clone(c.Answers)}
	}
	return out
}

// Append encodes c.
func (c *ClientResults) Append(b []byte) []byte {
	b = codec.Uint(codec.Uint(codec.Uint(b, c.Lowest), c.LastSeq), len(c.Answers))
	for _, a := range c.Answers {
		b = a.Result.Append(codec.Uint(b, a.ID))
	}
	return b
}

// ReadClientResults decodes one row.
func ReadClientResults(r *codec.Reader) *ClientResults {
	c := &ClientResults{Lowest: r.Uint(), LastSeq: Seq(r.Uint())}
	for i := range r.Count(Window+1, 5) {
		a := Answer{r.Uint(), ReadResult(r)}
		if a.ID < c.Lowest || i > 0 && a.ID <= c.Answers[i-1].ID {
			r.Fail() // Lookup would miss it, and a duplicate would run again.
		}
		c.Answers = append(c.Answers, a)
	}
	return c
}

// Append encodes t.
func (t Results) Append(b []byte) []byte {
	b = codec.Uint(b, len(t))
	for _, id := range slices.Sorted(maps.Keys(t)) {
		b = t[id].Append(codec.Fixed(b, id))
	}
	return b
}

// ReadResults decodes a table.
func ReadResults(r *codec.Reader) Results {
	t := Results{}
	for range r.Count(math.MaxInt32, 11) {
		id := ClientID(r.Fixed())
		t[id] = ReadClientResults(r)
	}
	return t
}
