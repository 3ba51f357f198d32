package crushtext

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/shoal-storage/shoal/placement"
)

// A file is the statements of a map, with names not yet looked up.
type file struct {
	devices []device
	types   []typeDef
	buckets []bucket
	rules   []rule
	classes map[string]bool // Of devices and of shadow ids. Ceph keeps a class that has lost its last device.
	notes   notes
}

type device struct {
	placement.Device
	name      token
	keyed     bool
	weighedAt int // The line of the first item that gave its weight.
}

type typeDef struct {
	id   int64
	name token
}

type bucket struct {
	name, typ token
	items     []item
}

type item struct {
	name   token
	weight float64 // NaN if it is not given.
}

type rule struct {
	name  token
	steps []step
}

type step struct {
	op    string
	arg   token // The bucket of a take, or the type that is chosen.
	class token
	count int
}

// The steps that have an effect.
const (
	opTake       = "take"
	opChoose     = "choose"
	opChooseLeaf = "chooseleaf"
	opChooseMSR  = "choosemsr"
	opEmit       = "emit"
)

var stepNames = []string{
	opTake, opChoose, opChooseLeaf, opChooseMSR, opEmit,
	"set_choose_tries", "set_chooseleaf_tries", "set_choose_local_tries", "set_choose_local_fallback_tries",
	"set_chooseleaf_vary_r", "set_chooseleaf_stable", "set_msr_descents", "set_msr_collision_tries",
}

// What the text form has no words for is in a comment on the device's line.
const (
	keyMark    = "shoal-key"
	weightMark = "shoal-weight"
)

const (
	beginMark = "# begin crush map"
	endMark   = "# end crush map"
)

type parser struct {
	reader
	file
	entries int
}

func read(text string) (*file, *fault) {
	p := parser{reader: reader{scanner: newScanner(text)}, file: file{classes: map[string]bool{}}}
	switch p.next.text {
	case "":
		return nil, faultf(0, "it is empty, or has only comments; %s", howToGetText)
	case "{", "[":
		return nil, faultf(p.next.line, "this looks like JSON, which is not read; %s", howToGetText)
	}
	for p.next.text != "" {
		p.statement()
	}
	p.notes.unfinished = strings.Contains(text, beginMark) && !strings.Contains(text, endMark)
	return &p.file, p.fault
}

// count notes one more thing that is kept in memory.
func (p *parser) count() {
	if p.entries++; p.entries > maxEntries {
		p.failf(p.last.line, "the file has more than %d devices, buckets, items and steps, which is the limit", maxEntries)
	}
}

func (p *parser) statement() {
	p.count()
	switch t := p.take(); {
	case p.opensBucket(t):
		p.bucket(t)
	case t.text == "tunable":
		p.name("tunable")
		p.integer("the tunable's value", 0, math.MaxUint32)
		p.notes.ignore(tunables)
	case t.text == "device":
		p.device()
	case t.text == "type":
		p.types = append(p.types, typeDef{p.integer("the type's number", 0, math.MaxInt32), p.name("type")})
	case t.text == "rule":
		p.rule()
	case t.text == "choose_args":
		p.chooseArgs()
	default:
		p.unexpected(t, "", []string{"tunable", "device", "type", "rule", "choose_args", "a bucket (TYPE NAME {)"})
	}
}

// opensBucket allows for a type that is named like a statement. Only a bucket
// has a negative id.
func (p *parser) opensBucket(first token) bool {
	if !p.opensBlock() || !isNameRune(rune(first.text[0])) {
		return false
	}
	if first.text != "rule" && first.text != "choose_args" {
		return true
	}
	ahead := p.scanner
	ahead.take()
	ahead.take()
	return ahead.take().text == "id" && strings.HasPrefix(ahead.next.text, "-")
}

func (p *parser) device() {
	id := p.integer("the device's id", 0, math.MaxInt32)
	d := device{Device: placement.Device{ID: placement.OSD(id), Key: uint32(id)}, name: p.name("device")}
	if p.accept("class") {
		d.Class = p.class().text
	}
	marks := reader{scanner: newScanner(strings.ReplaceAll(p.comment, "#", " "))}
	for marks.next.text != "" {
		switch marks.take().text {
		case keyMark:
			d.Key, d.keyed = uint32(marks.integer("the placement key", 0, math.MaxUint32)), true
		case weightMark:
			var bad *fault
			if d.Weight, bad = weightOf(d.name, marks.decimal(marks.argument("the weight"))); bad != nil {
				marks.failf(0, "%s", bad.text)
			}
		}
	}
	if marks.fault != nil {
		p.failf(d.name.line, "%s", marks.fault.text)
	}
	p.devices = append(p.devices, d)
}

func (p *parser) class() token {
	t := p.name("class")
	p.classes[t.text] = true
	return t
}

func (p *parser) bucket(typ token) {
	name, shadow := p.shadowName("bucket")
	b := bucket{name: name, typ: typ}
	for p.open(); p.inside("bucket", name); {
		switch t := p.take(); t.text {
		case "id":
			p.integer("the bucket's id", math.MinInt32, 0)
			if p.accept("class") {
				p.count()
				p.class()
			}
		case "alg":
			if p.keyword("straw2", "straw", "uniform", "list", "tree") != "straw2" {
				p.notes.ignore(algorithms)
			}
		case "hash":
			p.keyword("0", "rjenkins1")
		case "item":
			b.items = append(b.items, p.item(shadow.text != ""))
		default:
			p.stray(t, "bucket", name, "id", "alg", "hash", "item", `"}"`)
		}
	}
	switch {
	case shadow.text != "":
		p.notes.ignore(shadows)
	case len(p.buckets) == maxBuckets:
		p.failf(name.line, "bucket %s is one too many; the limit is %d buckets", name, maxBuckets)
	default:
		p.buckets = append(p.buckets, b)
	}
}

func (p *parser) item(inShadow bool) item {
	p.count()
	it := item{weight: math.NaN()}
	if inShadow {
		it.name, _ = p.shadowName("item")
	} else {
		it.name = p.name("item")
	}
	for {
		switch {
		case math.IsNaN(it.weight) && p.accept("weight"):
			it.weight = p.decimal(p.argument("the weight"))
		case p.accept("pos"):
			p.integer("the position", 0, math.MaxInt32)
		default:
			return it
		}
	}
}

func (p *parser) rule() {
	r := rule{name: p.last}
	named := p.next.text != "{"
	if named {
		r.name = p.name("rule")
	}
	for p.open(); p.inside("rule", r.name); {
		switch t := p.take(); t.text {
		case "id", "ruleset":
			if id := p.integer("the rule's id", 0, math.MaxInt32); !named {
				r.name.text = "rule" + strconv.FormatInt(id, 10)
			}
		case "type":
			p.keyword("replicated", "erasure", "msr_firstn", "msr_indep", "raid4", "1", "2", "3")
		case "min_size":
			if p.integer("min_size", 0, math.MaxInt32) > 1 {
				p.notes.ignore(sizes)
			}
		case "max_size":
			if p.integer("max_size", 0, math.MaxInt32) < placement.MaxCopies {
				p.notes.ignore(sizes)
			}
		case "step":
			p.step(&r)
		default:
			p.stray(t, "rule", r.name, "id", "ruleset", "type", "min_size", "max_size", "step", `"}"`)
		}
	}
	if len(p.rules) == maxRules {
		p.failf(r.name.line, "rule %s is one too many; the limit is %d rules", r.name, maxRules)
	}
	p.rules = append(p.rules, r)
}

func (p *parser) step(r *rule) {
	p.count()
	t := p.argument("the kind of step")
	s := step{op: t.text, arg: t}
	switch s.op {
	case opTake:
		if s.arg, s.class = p.shadowName("bucket"); s.class.text == "" && p.accept("class") {
			s.class = p.name("class")
		}
	case opChoose, opChooseLeaf, opChooseMSR:
		// The two modes differ in what becomes of positions when an OSD fails,
		// and a placement is a set.
		if s.op != opChooseMSR {
			p.keyword("firstn", "indep")
		}
		// No PG has more copies, so a count past that means the same.
		count := p.integer("the count", math.MinInt32, math.MaxInt32)
		s.count = int(min(max(count, -placement.MaxCopies), placement.MaxCopies))
		p.keyword("type")
		s.arg = p.name("type")
	case opEmit:
	default:
		if !slices.Contains(stepNames, s.op) {
			p.failf(t.line, "rule %s has the unknown step %s%s", r.name, t, hint(s.op, stepNames))
		}
		p.integer("the value of "+s.op, 0, math.MaxInt32)
		p.notes.ignore(retries)
		return
	}
	r.steps = append(r.steps, s)
}

// chooseArgs passes over a block of weight sets. It checks the words, so that a
// lost brace cannot hide the statements that follow.
func (p *parser) chooseArgs() {
	name := p.name("weight set")
	p.notes.ignore(weightSets)
	for p.open(); p.inside("choose_args", name); {
		entry := p.take()
		if entry.text != "{" {
			p.stray(entry, "choose_args", name, `"{"`, `"}"`)
		}
		for p.inside("choose_args", name) {
			switch t := p.take(); t.text {
			case "bucket_id", "weight_set", "ids", "[", "]":
			default:
				if strings.Trim(t.text, "0123456789.+-eE") != "" {
					p.stray(t, "choose_args", name, "bucket_id", "weight_set", "ids", "a number", `"}"`)
				}
			}
		}
	}
}
