package crushtext

import (
	"fmt"

	"github.com/shoal-storage/shoal/placement"
)

func (r *resolver) addRules(needed func(rule string) bool) *fault {
	seen := map[string]token{}
	for _, rule := range r.rules {
		if first, ok := seen[rule.name.text]; ok {
			return twice("rule", rule.name, first)
		}
		seen[rule.name.text] = rule.name
		for _, s := range rule.steps {
			if bad := r.checkNames(s); bad != nil {
				return faultf(bad.line, "rule %s: %s", rule.name, bad.text)
			}
		}
		switch takes, bad := r.takes(rule); {
		case bad == nil:
			r.spec.Rules = append(r.spec.Rules, placement.Rule{Name: rule.name.text, Takes: takes})
		case needed(rule.name.text):
			return faultf(bad.line, "rule %s cannot be honoured: %s", rule.name, bad.text)
		default:
			r.notes.leftOut = append(r.notes.leftOut, fmt.Sprintf("%s (line %d)", rule.name, bad.line))
		}
	}
	return nil
}

func (r *resolver) checkNames(s step) *fault {
	switch s.op {
	case opEmit:
	case opTake:
		if r.bucketByName[s.arg.text] == nil && r.deviceByName[s.arg.text] == nil {
			return undefined("bucket", s.arg, r.bucketByName)
		}
		if s.class.text != "" && !r.classes[s.class.text] {
			return undefined("class", s.class, r.classes)
		}
	default:
		if _, ok := r.typeIDs[s.arg.text]; !ok {
			return undefined("type", s.arg, r.typeIDs)
		}
	}
	return nil
}

// takes translates the steps of a rule. Ceph compiles any order of steps, and
// quietly places nothing for those that are refused here, but for a taken OSD.
func (r *resolver) takes(rule rule) (takes []placement.Take, _ *fault) {
	var (
		take   *placement.Take // Begun, and not yet emitted.
		began  int
		atOSDs bool
	)
	for _, s := range rule.steps {
		line := s.arg.line
		switch {
		case s.op == opTake && take != nil:
			return nil, faultf(line, `the take on line %d is never emitted; add "step emit" before this one`, began)
		case s.op == opTake && r.bucketByName[s.arg.text] == nil:
			return nil, faultf(line, "it takes the device %s; put that in a bucket of its own, and take the bucket", s.arg)
		case s.op == opTake && len(takes) == placement.MaxCopies:
			return nil, faultf(line, "it has more than %d takes, which is the limit", placement.MaxCopies)
		case s.op == opTake:
			take, began, atOSDs = &placement.Take{Root: s.arg.text, Class: s.class.text}, line, false
		case take == nil:
			return nil, faultf(line, `"step %s" has no "step take" before it`, s.op)
		case s.op == opEmit && !atOSDs:
			return nil, faultf(line, `it emits buckets, not OSDs; end the take with "step chooseleaf", or with a step of type osd`)
		case s.op == opEmit:
			takes, take = append(takes, *take), nil
		case atOSDs:
			return nil, faultf(line, `the step before this one already reaches OSDs; make that a "step choose" of buckets, or remove this one`)
		case len(take.Steps) == maxSteps:
			return nil, faultf(line, "a take has more than %d steps, which is the limit", maxSteps)
		default:
			typ := s.arg.text
			if r.typeIDs[typ] == 0 {
				typ = typeOSD
			}
			take.Steps = append(take.Steps, placement.Step{Count: s.count, Type: typ})
			atOSDs = s.op == opChooseLeaf || typ == typeOSD
		}
	}
	switch {
	case take != nil:
		return nil, faultf(began, `this take is never emitted; end the rule with "step emit"`)
	case len(takes) == 0:
		return nil, faultf(rule.name.line, `it has no "step take"`)
	}
	return takes, nil
}
