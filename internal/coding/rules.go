package coding

import (
	"fmt"
	"slices"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/hierarchy"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/placement"
	"github.com/shoal-storage/shoal/rados"
)

// CheckNew returns nil if the rule of a new erasure-coded pool can place its shards.
// Otherwise the error has the commands that would work. pgs is zero unless it was asked for.
func CheckNew(m *clustermap.Map, p *clustermap.Pool, pgs int) error {
	command := fmt.Sprintf("shoal pool create %s --ec %v", p.Name, p.Erasure)
	flag := func(name string, value, usual int64) {
		if value != usual {
			command += fmt.Sprintf(" --%s %d", name, value)
		}
	}
	flag("min-size", int64(p.MinSize), int64(p.Erasure.Data+1))
	flag("pgs", int64(pgs), 0)
	flag("max-bytes", p.MaxBytes, 0)
	flag("max-objects", p.MaxObjects, 0)
	return check(m, p, p.Rule, command+" --rule")
}

// CheckRule is CheckNew for a pool that is to change to another rule.
func CheckRule(m *clustermap.Map, p *clustermap.Pool, rule string) error {
	return check(m, p, rule, fmt.Sprintf("shoal pool set %s rule", p.Name))
}

// CheckPlaceable is m.CheckPlaceable for a pool of either kind. It does not advise fewer copies where there are none.
func CheckPlaceable(m *clustermap.Map, p *clustermap.Pool) error {
	err := m.CheckPlaceable(p.Rule, p.Size)
	if err == nil || !p.Coded() {
		return err
	}
	rule, err := hierarchy.Of(m.Topology).Rule(p.Rule)
	if err != nil {
		return err
	}
	return rados.Errorf(rados.Invalid, "%s; add OSDs in more failure domains, or give the pool another rule", shortfall(m, p, rule))
}

func shortfall(m *clustermap.Map, p *clustermap.Pool, rule placement.Rule) string {
	return fmt.Sprintf("rule %q has places for %d of the %d shards of %v", rule.Name, room(m, rule, p.Size), p.Size, p.Erasure)
}

// check ends the command that it suggests with use and the name of a rule.
func check(m *clustermap.Map, p *clustermap.Pool, name, use string) error {
	if m.CheckPlaceable(name, p.Size) == nil {
		return nil
	}
	rule, err := hierarchy.Of(m.Topology).Rule(name)
	if err != nil {
		return err
	}
	// What is suggested keeps to the OSDs that the admin chose, or to the first of several sets.
	take := rule.Takes[0]
	where := fmt.Sprintf("under %q", take.Root)
	if take.Class != "" {
		where += " with class " + take.Class
	}
	osds := room(m, spread{take, hierarchy.TypeOSD, 1}.rule(""), p.Size)
	text := shortfall(m, p, rule)
	s, found := fittest(m, p, take)
	if !found {
		return rados.Errorf(rados.Invalid, "%s: each needs an OSD of its own, and %s %s in; add OSDs, or use %s",
			text, counted(osds, "OSD")+" "+where, isOrAre(osds), smaller(osds))
	}
	name, exists := s.name(m.Topology)
	command := use + " " + name
	if !exists {
		command = s.command(m.Topology, name) + " && " + command
	}
	text += fmt.Sprintf("; add %ss, or run `%s`, which puts %s", take.Steps[0].Type, command, s.describe(p))
	if was := take.Steps[0].Type; was != s.across && was != hierarchy.TypeHost {
		text += "; the loss of one " + was + " may lose data"
	}
	return rados.Errorf(rados.Invalid, "%s", text)
}

func isOrAre(n int) string {
	if n == 1 {
		return "is"
	}
	return "are"
}

// smaller names what fits on so many OSDs.
func smaller(osds int) string {
	if osds < 3 {
		return "a replicated pool"
	}
	parity := min(osds-2, 2)
	return fmt.Sprintf("a smaller code, such as %d+%d", osds-parity, parity)
}

// A spread is a rule that `shoal rule create` can make: at most so many shards in each domain of a type.
type spread struct {
	from   placement.Take // Without regard to its steps.
	across string
	atMost int
}

// fittest returns the spread that outlasts the most. It keeps the failure domain of
// the take if the data survives the loss of one, and else falls back on hosts.
func fittest(m *clustermap.Map, p *clustermap.Pool, take placement.Take) (spread, bool) {
	for _, try := range []spread{{take, take.Steps[0].Type, p.Erasure.Parity}, {take, hierarchy.TypeHost, p.Size - 1}, {take, hierarchy.TypeOSD, 1}} {
		for s := (spread{take, try.across, 1}); s.atMost <= try.atMost; s.atMost++ {
			if room(m, s.rule(""), p.Size) == p.Size {
				return s, true
			}
		}
	}
	return spread{}, false
}

func (s spread) rule(name string) placement.Rule {
	s.from.Steps = []placement.Step{{Type: s.across}}
	if s.atMost > 1 {
		s.from.Steps = append(s.from.Steps, placement.Step{Count: s.atMost, Type: hierarchy.TypeOSD})
	}
	return placement.Rule{Name: name, Takes: []placement.Take{s.from}}
}

// name returns that of a rule that is s, or else one that is free.
func (s spread) name(t *placement.Topology) (_ string, exists bool) {
	rules := t.Spec().Rules
	if i := slices.IndexFunc(rules, func(r placement.Rule) bool { return monproto.SameRule(r, s.rule(r.Name)) }); i >= 0 {
		return rules[i].Name, true
	}
	stem := fmt.Sprintf("%d-per-%.64s", s.atMost, s.across)
	if s.from.Class != "" {
		stem += fmt.Sprintf("-%.64s", s.from.Class)
	}
	name := stem
	for n := 2; t.HasRule(name); n++ {
		name = fmt.Sprintf("%s.%d", stem, n)
	}
	return name, false
}

func (s spread) command(t *placement.Topology, name string) string {
	command := fmt.Sprintf("shoal rule create %s --across %s", name, s.across)
	if s.atMost > 1 {
		command += fmt.Sprintf(" --at-most %d", s.atMost)
	}
	if s.from.Root != t.MainRoot() {
		command += " --root " + s.from.Root
	}
	if s.from.Class != "" {
		command += " --class " + s.from.Class
	}
	return command
}

func (s spread) describe(p *clustermap.Pool) string {
	if s.across == hierarchy.TypeOSD {
		return "each shard on another OSD, whatever its host: " + survival(p, p.Size, hierarchy.TypeHost)
	}
	return fmt.Sprintf("up to %s on each %s: %s", counted(s.atMost, "shard"), s.across, survival(p, s.atMost, s.across))
}

// room is how many of so many shards a rule can place. It is zero for one that is not valid.
func room(m *clustermap.Map, rule placement.Rule, shards int) int {
	spec := m.Topology.Spec()
	rule.Name = placement.DefaultRule
	spec.Rules = []placement.Rule{rule}
	t, err := placement.New(spec)
	if err != nil {
		return 0
	}
	placer, err := t.Placer(rule.Name, shards, isIn(m))
	if err != nil {
		return 0
	}
	return len(placer.Place(nil, 0, 0))
}
