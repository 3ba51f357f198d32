package placement

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/shoal-storage/shoal/internal/placing"
)

// A model judges placements from the Spec alone, by brute force. Sets of OSDs
// are bit masks, so a domain is just the OSDs in it.
type model struct {
	spec   Spec
	copies int
	out    uint64
}

// A candidate is an OSD that a take may use, with its domain at each step.
type candidate struct {
	osd     OSD
	domains []uint64
}

func (s candidate) clashes(o candidate) bool {
	return s.domains[len(s.domains)-1]>>o.osd&1 == 1 || o.domains[len(o.domains)-1]>>s.osd&1 == 1
}

func (m *model) under(name string) (osds uint64) {
	b := m.spec.Buckets[slices.IndexFunc(m.spec.Buckets, func(b Bucket) bool { return b.Name == name })]
	for _, id := range b.OSDs {
		osds |= 1 << id
	}
	for _, child := range b.Buckets {
		osds |= m.under(child)
	}
	return osds
}

func (m *model) candidates(take Take) (candidates []candidate) {
	for _, d := range m.spec.Devices {
		bit := uint64(1) << d.ID
		if d.Weight == 0 || m.out&bit != 0 || m.under(take.Root)&bit == 0 || take.Class != "" && take.Class != d.Class {
			continue
		}
		s := candidate{osd: d.ID}
		for _, step := range take.Steps {
			if step.Type == "osd" {
				s.domains = append(s.domains, bit)
			}
			for _, b := range m.spec.Buckets {
				// The second root holds hosts without their racks.
				if b.Type == step.Type && m.under(b.Name)&bit != 0 && (take.Root != "other" || b.Type != "rack") {
					s.domains = append(s.domains, m.under(b.Name))
				}
			}
		}
		if len(s.domains) == len(take.Steps) {
			candidates = append(candidates, s)
		}
	}
	return candidates
}

// fits reports whether the last candidate may join those before it in one take.
func (m *model) fits(take Take, chosen []candidate) bool {
	last, peers := chosen[len(chosen)-1], chosen
	for i, step := range take.Steps {
		distinct := map[uint64]bool{}
		var together []candidate
		for _, s := range peers {
			distinct[s.domains[i]] = true
			if s.domains[i] == last.domains[i] {
				together = append(together, s)
			}
		}
		limit := step.Count
		if limit <= 0 {
			limit += m.copies
		}
		if len(distinct) > limit {
			return false
		}
		peers = together
	}
	return len(peers) == 1
}

// solvable reports whether each take can have its share at once.
func (m *model) solvable(takes []Take, shares []int, earlier []candidate) bool {
	if len(takes) == 0 {
		return true
	}
	var extend func(chosen, free []candidate) bool
	extend = func(chosen, free []candidate) bool {
		if len(chosen) == shares[0] {
			return m.solvable(takes[1:], shares[1:], slices.Concat(earlier, chosen))
		}
		for i, s := range free {
			next := append(slices.Clip(chosen), s)
			if !slices.ContainsFunc(earlier, s.clashes) && m.fits(takes[0], next) && extend(next, free[i+1:]) {
				return true
			}
		}
		return false
	}
	return extend(nil, m.candidates(takes[0]))
}

// shares gives each take, in turn, as many copies as fit beside those of the
// takes before it. It also reports whether one of them would hold more alone.
func (m *model) shares(takes []Take) (shares []int, total int, compete bool) {
	for i, take := range takes {
		n := 0
		for total+n < m.copies && m.solvable([]Take{take}, []int{n + 1}, nil) {
			if !m.solvable(takes[:i+1], append(slices.Clip(shares), n+1), nil) {
				compete = true
				break
			}
			n++
		}
		shares, total = append(shares, n), total+n
	}
	return shares, total, compete
}

// allows reports whether osds are the takes' choices in order, each within its share.
func (m *model) allows(takes []Take, shares []int, earlier []candidate, osds []OSD) bool {
	if len(takes) == 0 {
		return len(osds) == 0
	}
	candidates := m.candidates(takes[0])
	var chosen []candidate
	for !m.allows(takes[1:], shares[1:], slices.Concat(earlier, chosen), osds) {
		if len(osds) == 0 || len(chosen) == shares[0] {
			return false
		}
		i := slices.IndexFunc(candidates, func(s candidate) bool { return s.osd == osds[0] })
		if i < 0 || slices.ContainsFunc(earlier, candidates[i].clashes) {
			return false
		}
		if chosen, osds = append(chosen, candidates[i]), osds[1:]; !m.fits(takes[0], chosen) {
			return false
		}
	}
	return true
}

func TestRulesAgainstBruteForce(t *testing.T) {
	var complete, short, competing, rescued int
	for seed := range seeds(6000) {
		r := rand.New(rand.NewPCG(seed, 2))
		m := model{spec: randomSpec(r, 1+r.IntN(3)), copies: 1 + r.IntN(5), out: r.Uint64() & r.Uint64() & r.Uint64()}
		p, err := mustNew(t, m.spec).Placer("r", m.copies, func(id OSD) bool { return m.out>>id&1 == 0 })
		if err != nil {
			t.Fatal(err)
		}
		takes := m.spec.Rules[0].Takes
		shares, total, compete := m.shares(takes)
		if err := p.Check(); (err == nil) != (total == m.copies) {
			t.Fatalf("seed %d: Check gives %v, but the takes can give %v of %d copies\n%+v", seed, err, shares, m.copies, m)
		}
		switch {
		case compete:
			competing++
		case total < m.copies:
			short++
		default:
			complete++
		}
		for range 8 {
			start := r.Uint64()
			osds := p.Place(nil, 1, start)
			if len(osds) != total || !m.allows(takes, shares, nil, osds) {
				t.Fatalf("seed %d: %v does not meet shares %v\n%+v", seed, osds, shares, m)
			}
			if p := placing.Of(p); p.fill(make([]pick, p.want), seedOf(1, start), nil) < len(osds) {
				rescued++
			}
		}
	}
	if min(complete, short, competing, rescued) == 0 {
		t.Errorf("the cases miss a kind: %d complete, %d short, %d competing, %d rescued", complete, short, competing, rescued)
	}
}

// The reference sorts every OSD's draw, so it has no groups and no bound.
func TestShortcutsChangeNothing(t *testing.T) {
	for seed := range seeds(2000) {
		r := rand.New(rand.NewPCG(seed, 3))
		m := model{spec: randomSpec(r, 0), copies: 1 + r.IntN(5)}
		take := takeOf("default", oneOf(r, "", "hdd"), Step{Count: 0, Type: oneOf(r, "osd", "host", "rack")})
		m.spec.Rules[0].Takes = []Take{take}
		p, candidates := mustPlacer(t, mustNew(t, m.spec), "r", m.copies), m.candidates(take)
		for range 16 {
			start := r.Uint64()
			drawOf := func(s candidate) draw {
				d := m.spec.Devices[s.osd]
				hash := hashOf(seedOf(1, start), mixKey(d.Key))
				return draw{scoreOf(hash, reciprocal(d.Weight)), hash}
			}
			slices.SortFunc(candidates, func(a, b candidate) int {
				if drawOf(a).beats(drawOf(b)) {
					return -1
				}
				return 1
			})
			var chosen []candidate
			var want []OSD
			for _, s := range candidates {
				if len(want) < m.copies && !slices.ContainsFunc(chosen, s.clashes) {
					chosen, want = append(chosen, s), append(want, s.osd)
				}
			}
			if got := p.Place(nil, 1, start); !slices.Equal(got, want) {
				t.Fatalf("seed %d: got %v, want %v", seed, got, want)
			}
		}
	}
}

func TestLopsidedHostsAllGetACopy(t *testing.T) {
	big := slices.Repeat([]Weight{25 * tib}, 4)
	p := mustPlacer(t, hosts(t, big, big, []Weight{tib}), DefaultRule, 3)
	if err := p.Check(); err != nil {
		t.Fatal(err)
	}
	for pg, osds := range placeAll(p, 1, 12) {
		slices.Sort(osds)
		if len(osds) != 3 || osds[0]/4 != 0 || osds[1]/4 != 1 || osds[2] != 8 {
			t.Fatalf("PG %d is on %v", pg, osds)
		}
	}
}

func TestEarlierTakeLeavesRoomForLater(t *testing.T) {
	for pg, osds := range placeAll(mustPlacer(t, tight(t), "hybrid", 3), 1, 8) {
		if !slices.Equal(osds, []OSD{2, 1, 3}) && !slices.Equal(osds, []OSD{2, 3, 1}) {
			t.Fatalf("PG %d is on %v", pg, osds)
		}
	}
}

func TestNestedRuleFillsDomainsBeforeOpeningMore(t *testing.T) {
	// Rack 2 is left with one host, so it can hold the odd copy but never a pair.
	var out []OSD
	for id := OSD(90); id < 120; id++ {
		out = append(out, id)
	}
	spec := racks(t).Spec()
	spec.Rules = []Rule{ruleOf("r", takeOf("default", "", Step{Count: 0, Type: "rack"}, Step{Count: 2, Type: "host"}))}
	for copies, want := range map[int][]int{3: {0, 1, 2}, 4: {0, 2, 2}, 5: {1, 2, 2}} {
		usesSmall := false
		for pg, osds := range placeAll(mustPlacer(t, mustNew(t, spec), "r", copies, out...), 1, 9) {
			perRack := make([]int, 3)
			for _, id := range osds {
				perRack[id/40]++
			}
			usesSmall = usesSmall || perRack[2] > 0
			if slices.Sort(perRack); !slices.Equal(perRack, want) {
				t.Fatalf("%d copies: PG %d is on %v", copies, pg, osds)
			}
		}
		if usesSmall != (copies%2 == 1) {
			t.Errorf("%d copies: the small rack is used: %v", copies, usesSmall)
		}
	}
}

func TestSpellingOutTheLastOSDChangesNothing(t *testing.T) {
	topo := racks(t)
	spec := topo.Spec()
	spec.Rules = []Rule{ruleOf("long",
		takeOf("default", "ssd", Step{Count: 1, Type: "host"}, Step{Count: 1, Type: "osd"}),
		takeOf("default", "hdd", Step{Count: -1, Type: "host"}, Step{Count: 1, Type: "osd"}))}
	long, short := placeAll(mustPlacer(t, mustNew(t, spec), "long", 3), 1, 8), placeAll(mustPlacer(t, topo, "hybrid", 3), 1, 8)
	if !slices.EqualFunc(long, short, slices.Equal) {
		t.Error("the two spellings place differently")
	}
}

func TestExplanations(t *testing.T) {
	const more = "; add OSDs in more failure domains, or use fewer copies"
	for _, c := range []struct {
		topo   *Topology
		rule   string
		copies int
		out    []OSD
		want   string
	}{
		{Default(), DefaultRule, 1, nil, `rule "replicated_rule" cannot place 1 copy: it needs 1 host under "default" and finds 0 in use` + more},
		{evenHosts(t, 3, 1), DefaultRule, 3, []OSD{1}, `rule "replicated_rule" cannot place 3 copies: it needs 3 hosts under "default" and finds 2 in use` + more},
		{racks(t), "ssd", 13, nil, `rule "ssd" cannot place 13 copies: it needs 13 hosts under "default" with class ssd and finds 12 in use` + more},
		{racks(t), "nested", 5, nil, `rule "nested" cannot place 5 copies: its steps choose at most 4; use another rule or fewer copies`},
		{tight(t), "hybrid", 3, []OSD{2}, `rule "hybrid" cannot place 3 copies: its takes compete for the same failure domains: ` +
			`it needs 1 host under "default" with class ssd and finds 1 in use; it needs 2 hosts under "default" with class hdd and finds 2 in use` + more},
		{withRule(t, tight(t), takeOf("default", "", Step{Count: 3, Type: "host"}, Step{Count: 2, Type: "osd"})), "r", 6, nil,
			`rule "r" cannot place 6 copies: it needs 6 copies in up to 3 hosts of 2 OSDs under "default" and finds room for 4 in 3 hosts` + more},
	} {
		if err := mustPlacer(t, c.topo, c.rule, c.copies, c.out...).Check(); err == nil || err.Error() != c.want {
			t.Errorf("got  %v\nwant %s", err, c.want)
		}
	}
}

func withRule(t *testing.T, topo *Topology, takes ...Take) *Topology {
	t.Helper()
	spec := topo.Spec()
	spec.Rules = append(spec.Rules, ruleOf("r", takes...))
	return mustNew(t, spec)
}

// Showing by search that 32 copies do not fit 31 hosts would take 16^16 tries.
func TestHopelessSearchEnds(t *testing.T) {
	half := takeOf("default", "", Step{Count: 16, Type: "host"})
	p := mustPlacer(t, withRule(t, evenHosts(t, 31, 2), half, half), "r", MaxCopies)
	if osds := p.Place(nil, 1, 0); p.Check() == nil || len(osds) != 31 {
		t.Errorf("Check gives %v, and a PG is on %v", p.Check(), osds)
	}
}
