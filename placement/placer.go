package placement

import (
	"fmt"
	"strings"
	"sync"

	"github.com/shoal-storage/shoal/internal/placing"
)

// Placer maps PGs to OSDs under one rule, for one number of copies and one set
// of OSDs that are in. It never changes, and is safe for concurrent use.
type Placer struct{ holder }

// holder is embedded under this name so that users do not see it.
type holder = placing.Holder[*placer]

// placer does the work. Other packages reach its exported methods through placing.Of.
type placer struct {
	rule   string
	copies int
	takes  []take
	want   int // Of all takes together. Below copies if they lack the room.

	// reservation is one way to meet all takes at once, in their order. Holding
	// its later picks back from earlier takes lets every PG be completed, whatever
	// it draws.
	reservation []pick

	topology *Topology
	seats    func() []seats // By take. Made on first use.
}

// Placer prepares a rule for PGs of so many copies. Only OSDs for which in
// returns true are chosen; nil stands for all. It is not called afterwards.
//
// A rule that cannot give that many copies is no error here: see Check.
func (t *Topology) Placer(rule string, copies int, in func(OSD) bool) (*Placer, error) {
	i, ok := t.findRule(rule)
	if !ok {
		return nil, fmt.Errorf("there is no rule %.255q; %s", rule, t.listRules())
	}
	if copies < 1 || copies > MaxCopies {
		return nil, fmt.Errorf("cannot place %d copies: the range is 1 to %d", copies, MaxCopies)
	}
	p := &placer{rule: rule, copies: copies, takes: t.compile(t.spec.Rules[i], copies, in)}
	p.share()
	p.topology, p.seats = t, sync.OnceValue(p.findSeats)
	return &Placer{placing.Hold(p)}, nil
}

func (t *Topology) listRules() string {
	const shown = 10
	var names []string
	for _, r := range t.spec.Rules[:min(shown, len(t.spec.Rules))] {
		names = append(names, r.Name)
	}
	switch more := len(t.spec.Rules) - len(names); {
	case len(names) == 0:
		return "the topology has no rules"
	case more > 0:
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	return "the rules are: " + strings.Join(names, ", ")
}

// Place appends to dst the OSDs of the PG whose range of hashes begins at start,
// in order of preference. They are fewer than the copies asked for only if Check
// fails.
func (p *Placer) Place(dst []OSD, pool uint32, start uint64) []OSD {
	dst, _ = placing.Of(p).Draw(dst, pool, start)
	return dst
}

// Draw is Place, and also gives what a placing.Difference needs to know of the PG.
func (p *placer) Draw(dst []OSD, pool uint32, start uint64) ([]OSD, placing.Margin) {
	seed := seedOf(pool, start)
	var stack [MaxCopies]pick
	picks := stack[:p.want]
	got := p.fill(picks, seed, nil)
	margin := marginOf(picks, got)
	if got < p.want {
		got = p.fill(picks, seed, p.reservation)
	}
	for _, pick := range picks[:got] {
		dst = append(dst, pick.osd(seed))
	}
	return dst, margin
}

// fill runs the takes in order, and returns how many picks they made.
func (p *placer) fill(picks []pick, seed uint64, reserved []pick) (got int) {
	for i := range p.takes {
		tk := &p.takes[i]
		if reserved != nil {
			reserved = reserved[tk.want:]
		}
		got += tk.root.choose(picks[got:got+tk.want], seed, tk.limits, &barred{taken: picks[:got], reserved: reserved})
	}
	return got
}
