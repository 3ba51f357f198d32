package placement

import (
	"fmt"
	"strings"

	"github.com/shoal-storage/shoal/internal/placing"
)

// Check returns nil if every PG gets all its copies. Otherwise the error says
// what the rule needs, what exists, and what would help.
func (p *Placer) Check() error { return placing.Of(p).check() }

func (p *placer) check() error {
	if p.want == p.copies {
		return nil
	}
	return fmt.Errorf("rule %q cannot place %s: %s", p.rule, counted(p.copies, "copy", "copies"), p.shortfall())
}

func (p *placer) shortfall() string {
	var short, all []string
	left, roomless := p.copies, p.copies // What the steps, and the takes' room, leave over.
	for i := range p.takes {
		tk := &p.takes[i]
		share := min(tk.most(), left)
		left -= share
		if tk.root.room < share {
			short = append(short, tk.describe(share))
		}
		if alone := min(tk.root.room, roomless); alone > 0 {
			all = append(all, tk.describe(alone))
			roomless -= alone
		}
	}
	switch {
	case left > 0:
		return fmt.Sprintf("its steps choose at most %d; use another rule or fewer copies", p.copies-left)
	case roomless > 0:
		return strings.Join(short, "; ") + "; add OSDs in more failure domains, or use fewer copies"
	}
	return "its takes compete for the same failure domains: " + strings.Join(all, "; ") +
		"; add OSDs in more failure domains, or use fewer copies"
}

// most is how many copies the take would give in an endless topology.
func (tk *take) most() int {
	most := 1
	for _, limit := range tk.limits {
		most = min(most*limit, MaxCopies)
	}
	return most
}

// describe sets what the take needs for so many copies against what it has.
func (tk *take) describe(copies int) string {
	where := fmt.Sprintf("under %q", tk.Root)
	if tk.Class != "" {
		where += fmt.Sprintf(" with class %s", tk.Class)
	}
	if len(tk.Steps) == 1 {
		have := tk.root.countDomains(maxOSDs, &barred{})
		return fmt.Sprintf("it needs %s %s and finds %d in use", domains(copies, tk.Steps[0].Type), where, have)
	}
	shape := make([]string, len(tk.Steps))
	for i, s := range tk.Steps {
		shape[i] = domains(tk.limits[i], s.Type)
	}
	return fmt.Sprintf("it needs %s in up to %s %s and finds room for %d in %s",
		counted(copies, "copy", "copies"), strings.Join(shape, " of "), where,
		tk.root.room, domains(len(tk.root.children), tk.Steps[0].Type))
}

func domains(n int, typ string) string {
	switch {
	case typ == typeOSD:
		return counted(n, "OSD", "OSDs")
	case strings.HasSuffix(typ, "s"):
		return counted(n, typ, typ)
	}
	return counted(n, typ, typ+"s")
}

func counted(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}
