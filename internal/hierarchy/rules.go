package hierarchy

import (
	"cmp"
	"slices"
	"strings"

	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/suggest"
	"github.com/shoal-storage/shoal/placement"
	"github.com/shoal-storage/shoal/rados"
)

// AddRule adds a rule. It is no error if that very one exists.
func (t *Tree) AddRule(rule placement.Rule) error {
	if old, err := t.Rule(rule.Name); err == nil {
		if monproto.SameRule(old, rule) {
			return nil
		}
		return rados.Errorf(rados.Exists, "there is another rule %q already; choose a new name, or edit it with `shoal topology export` and `apply`", rule.Name)
	}
	t.spec.Rules = append(t.spec.Rules, rule)
	return t.CheckRule(rule)
}

// CheckRule refuses a rule that names a bucket, class or type with which it would find nothing.
func (t *Tree) CheckRule(rule placement.Rule) error {
	for _, take := range rule.Takes {
		root, err := t.Bucket(take.Root)
		if err != nil {
			return err
		}
		types, classes := []string{TypeOSD}, []string{}
		t.walk(root, func(b *placement.Bucket) {
			types = append(types, b.Type)
			for _, id := range b.OSDs {
				d, _ := t.device(id) // A bucket holds only OSDs that exist.
				classes = append(classes, d.Class)
			}
		})
		types, classes = distinct(types), distinct(classes)
		if take.Class != "" && !slices.Contains(classes, take.Class) {
			return invalid("rule %q needs OSDs of class %.255q under %q, which has none%s", rule.Name, take.Class, take.Root,
				cmp.Or(suggest.Hint(take.Class, classes), "; `shoal osd class` gives OSDs a class"))
		}
		for _, step := range take.Steps {
			if !slices.Contains(types, step.Type) {
				hint := suggest.Hint(step.Type, types)
				if slices.Contains(usualTypes, step.Type) { // "room" is no slip for "root".
					hint = ""
				}
				return invalid("rule %q needs buckets of type %.255q under %q, which has only %s%s", rule.Name, step.Type, take.Root,
					strings.Join(types, ", "), cmp.Or(hint, "; `shoal bucket add` makes one"))
			}
		}
	}
	return nil
}

// RemoveRule removes a rule.
func (t *Tree) RemoveRule(name string) error {
	_, err := t.Rule(name)
	t.spec.Rules = slices.DeleteFunc(t.spec.Rules, func(r placement.Rule) bool { return r.Name == name })
	return err
}

// Patch applies a patch. Every OSD keeps its key.
func (t *Tree) Patch(p *monproto.Patch) error {
	for _, changed := range p.Devices {
		d, err := t.device(changed.ID)
		if err != nil {
			return err
		}
		d.Class, d.Weight = changed.Class, changed.Weight
	}
	p.Merge(&t.spec)
	topology, err := t.Topology()
	if err != nil {
		return err
	}
	*t = *Of(topology)
	for _, rule := range p.Rules {
		if err := t.CheckRule(rule); err != nil {
			return err
		}
	}
	return nil
}
