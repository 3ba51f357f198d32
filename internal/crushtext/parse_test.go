package crushtext

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/shoal-storage/shoal/placement"
)

// small has nothing to note. Tests edit it, and know its lines.
const small = `device 0 osd.0 class hdd
device 1 osd.1 class ssd
device 7 osd.7 class hdd
type 0 osd
type 1 host
type 2 root
host alpha {
	id -2
	item osd.0 weight 2.000
	item osd.1 weight 0.500
}
host beta {
	item osd.7 weight 4.000
}
root default {
	alg straw2
	item alpha weight 2.500
	item beta weight 4.000
}
rule main {
	id 0
	type replicated
	step take default class hdd
	step chooseleaf firstn 0 type host
	step emit
}
`

func smallSpec() placement.Spec {
	return placement.Spec{
		Devices: []placement.Device{
			{ID: 0, Key: 0, Class: "hdd", Weight: 2 << 20}, {ID: 1, Key: 1, Class: "ssd", Weight: 1 << 19}, {ID: 7, Key: 7, Class: "hdd", Weight: 4 << 20},
		},
		Buckets: []placement.Bucket{
			{Name: "alpha", Type: "host", OSDs: []placement.OSD{0, 1}},
			{Name: "beta", Type: "host", OSDs: []placement.OSD{7}},
			{Name: "default", Type: "root", Buckets: []string{"alpha", "beta"}},
		},
		Rules: []placement.Rule{{Name: "main", Takes: []placement.Take{{Root: "default", Class: "hdd", Steps: []placement.Step{{Type: "host"}}}}}},
	}
}

// edit replaces, in small, each old text by the new one after it.
func edit(t testing.TB, pairs ...string) string {
	t.Helper()
	text := small
	for i := 0; i < len(pairs); i += 2 {
		if !strings.Contains(text, pairs[i]) {
			t.Fatalf("the map has no %q", pairs[i])
		}
		text = strings.Replace(text, pairs[i], pairs[i+1], 1)
	}
	return text
}

func mustParse(t testing.TB, text string) *Map {
	t.Helper()
	m, err := Parse("map", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return m
}

// samples returns the files in maps/ and testdata/, by name.
func samples(t testing.TB) map[string]string {
	t.Helper()
	texts := map[string]string{}
	for _, pattern := range []string{"../../maps/*.txt", "testdata/*.txt"} {
		paths, err := filepath.Glob(pattern)
		if err != nil || len(paths) == 0 {
			t.Fatalf("%s matches nothing: %v", pattern, err)
		}
		for _, path := range paths {
			data, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			texts[filepath.Base(path)] = strings.ReplaceAll(string(data), "\r\n", "\n")
		}
	}
	return texts
}

func TestHonoured(t *testing.T) {
	type spec = *placement.Spec
	same := func(spec) {}
	steps := func(steps ...placement.Step) func(spec) {
		return func(s spec) { s.Rules[0].Takes[0].Steps = steps }
	}
	step := func(count int, typ string) placement.Step { return placement.Step{Count: count, Type: typ} }
	const leaf = "chooseleaf firstn 0 type host"
	for _, c := range []struct {
		name  string
		edits []string
		want  func(spec)
	}{
		{"as it is", nil, same},
		{"a hole", []string{"device 7", "device 2 device2\ndevice 7"}, same},
		{"an OSD without a name", []string{"7 osd.7", "7 device7", "item osd.7", "item device7"}, same},
		{"an OSD in no bucket", []string{"type 0", "device 9 osd.9\ntype 0"}, func(s spec) { s.Devices = append(s.Devices, placement.Device{ID: 9, Key: 9}) }},
		{"positions", []string{"2.000", "2.000 pos 1", "weight 0.500", "pos 0 weight 0.500"}, same},
		{"ruleset", []string{"id 0", "ruleset 0"}, same},
		{"a rule without a name", []string{"rule main", "rule"}, func(s spec) { s.Rules[0].Name = "rule0" }},
		{"shadow ids", []string{"id -2", "id -2\nid -3 class hdd"}, same},
		{"a shadow's name", []string{"default class hdd", "default~hdd"}, same},
		{"a class that lost its devices", []string{"id -2", "id -3 class nvme", "default class hdd", "default class nvme"},
			func(s spec) { s.Rules[0].Takes[0].Class = "nvme" }},
		{"indep", []string{"firstn 0", "indep -1"}, steps(step(-1, "host"))},
		{"a large count", []string{"firstn 0", "firstn 1000"}, steps(step(32, "host"))},
		{"nested", []string{leaf, "choose indep 2 type host\nstep chooseleaf indep 3 type osd"}, steps(step(2, "host"), step(3, "osd"))},
		{"msr", []string{"replicated", "msr_indep", leaf, "choosemsr 2 type host\nstep choosemsr 4 type osd"}, steps(step(2, "host"), step(4, "osd"))},
		{"another name for type 0", []string{"0 osd\n", "0 device\n", leaf, "choose firstn 0 type device"}, steps(step(0, "osd"))},
		{"a custom type", []string{"2 root", "40 cage", "root default", "cage default"}, func(s spec) { s.Buckets[2].Type = "cage" }},
		{"no types", []string{"type 0 osd\ntype 1 host\ntype 2 root\n", ""}, same},
		{"a forward reference", []string{"host beta {\n\titem osd.7 weight 4.000\n}\n", "", "rule main", "host beta { item osd.7 weight 4 }\nrule main"}, same},
		{"a second root", []string{"rule main", "root other\n{\nitem beta\n}\nrule main"},
			func(s spec) {
				s.Buckets = append(s.Buckets, placement.Bucket{Name: "other", Type: "root", Buckets: []string{"beta"}})
			}},
		{"no weight", []string{"osd.7 weight 4.000", "osd.7", "beta weight 4.000", "beta"}, func(s spec) { s.Devices[2].Weight = 1 << 20 }},
		{"zero weight", []string{"4.000", "0", "4.000", "0.000"}, func(s spec) { s.Devices[2].Weight = 0 }},
		{"a tiny weight", []string{"4.000", "1e-9", "4.000", "0.000"}, func(s spec) { s.Devices[2].Weight = 1 }},
		{"a huge weight", []string{"4.000", "4095", "4.000", "4095"}, func(s spec) { s.Devices[2].Weight = 4095 << 20 }},
		{"a rounded sum", []string{"2.500", "2.501"}, same},
		{"a key", []string{"osd.7 class hdd", "osd.7 class hdd # new disk # shoal-key 3"}, func(s spec) { s.Devices[2].Key = 3 }},
		{"a key that is commented out", []string{"type 0", "# device 8 osd.8 # shoal-key 3\ntype 0"}, same},
	} {
		t.Run(c.name, func(t *testing.T) {
			m, want := mustParse(t, edit(t, c.edits...)), smallSpec()
			if c.want(&want); !reflect.DeepEqual(m.Topology.Spec(), want) || m.Note != "" {
				t.Errorf("got  %+v, and note %q\nwant %+v", m.Topology.Spec(), m.Note, want)
			}
			for _, d := range want.Devices {
				if m.Keyed[d.ID] != (d.Key != uint32(d.ID)) {
					t.Errorf("osd.%d is keyed: %v", d.ID, m.Keyed[d.ID])
				}
			}
		})
	}
}

func TestNoted(t *testing.T) {
	for want, edits := range map[string][]string{
		"tunables":                               {"device 0", "tunable of_the_future 1\ndevice 0"},
		"retry counts":                           {"step take", "step set_choose_tries 100\nstep take"},
		"bucket algorithms":                      {"straw2", "tree"},
		"min_size and max_size":                  {"id 0", "min_size 1 max_size 10"},
		"weight sets":                            {"rule main", "choose_args -1 {\n{\nbucket_id -2\nweight_set [\n[ 1.9 0.6 ]\n]\nids [-5 -6]\n}\n}\nrule main"},
		"shadow buckets":                         {"rule main", "root default~hdd {\nitem alpha~hdd weight 2\n}\nrule main"},
		`"beta" (0 on line 18, in fact 4.000)`:   {"beta weight 4.000", "beta weight 0.000"},
		`"alpha" (2.51 on line 17, in fact 2.50`: {"2.500", "2.510"},
		"may be cut short":                       {"device 0", "# begin crush map\ndevice 0"},
	} {
		m := mustParse(t, edit(t, edits...))
		if !strings.Contains(m.Note, want) || strings.Contains(m.Note, "\n") || !reflect.DeepEqual(m.Topology.Spec(), smallSpec()) {
			t.Errorf("want a note of %q and no other effect; got %q and %+v", want, m.Note, m.Topology.Spec())
		}
	}
}

func TestRefused(t *testing.T) {
	for _, c := range []struct {
		line  int
		want  string
		edits []string
	}{
		{1, `found "devise"; did you mean "device"?`, []string{"device 0", "devise 0"}},
		{1, `the name of the class is missing after "class"`, []string{"class hdd", "class"}},
		{1, `the device's id is "-1"`, []string{"device 0", "device -1"}},
		{2, "device 0 is defined twice, here and on line 1", []string{"1 osd.1", "0 osd.1"}},
		{3, `device 7 is named "osd.8"`, []string{"7 osd.7", "7 osd.8"}},
		{3, `has placement key 1, as has "osd.1" on line 2`, []string{"osd.7 class hdd", "osd.7 class hdd #shoal-key 1"}},
		{3, `the placement key is "x"`, []string{"osd.7 class hdd", "osd.7 class hdd #shoal-key x"}},
		{6, `type "root" has number 1, as has "host"`, []string{"2 root", "1 root"}},
		{4, `type "osd" must have number 0`, []string{"0 osd\n", "5 osd\n"}},
		{7, `contains "é"`, []string{"alpha", "béta"}},
		{7, "has 300 bytes; the limit is 255", []string{"alpha", strings.Repeat("a", 300)}},
		{7, `type "hots", which is not defined; did you mean "host"?`, []string{"host alpha", "hots alpha"}},
		{7, "which is that of devices", []string{"host alpha", "osd alpha"}},
		{9, `weight "2,000" has a comma`, []string{"2.000", "2,000"}},
		{9, `weight "NaN" is not a number`, []string{"2.000", "NaN"}},
		{9, `weight "2T" is not a number`, []string{"2.000", "2T"}},
		{9, `found "000"`, []string{"2.000", "2 000"}},
		{9, `found "weight"`, []string{"2.000", "2 weight 3"}},
		{9, "negative weight", []string{"2.000", "-2"}},
		{9, "the limit is just under 4096", []string{"2.000", "4096"}},
		{9, "the limit is just under 4096", []string{"2.000", "1e999"}},
		{11, `bucket "alpha", from line 7, has no closing "}" before "host"`, []string{"}\n", ""}},
		{12, `bucket "alpha" is defined twice, here and on line 7`, []string{"host beta", "host alpha"}},
		{12, `"osd.1" is defined twice`, []string{"host beta", "host osd.1"}},
		{13, `holds "osd.8", which is not defined; add the line "device 8 osd.8"`, []string{"item osd.7", "item osd.8"}},
		{13, `"osd.0" has weight 4.00000 here and 2.00000 on line 9`, []string{"item osd.7", "item osd.0"}},
		{13, `osd.0 is under "default" twice`, []string{"osd.7 weight 4", "osd.0 weight 2"}},
		{10, `osd.0 is under "default" twice`, []string{"osd.1 weight 0.500", "osd.0 weight 2"}},
		{18, `bucket "alpha" is under "default" twice`, []string{"item beta", "item alpha"}},
		{18, `bucket "default" contains itself`, []string{"item beta", "item default"}},
		{18, `holds "bta", which is not defined; did you mean "beta"?`, []string{"item beta", "item bta"}},
		{16, `found "straw3"`, []string{"straw2", "straw3"}},
		{20, `rule "main" has no closing "}" before the end of the file`, []string{"emit\n}", "emit"}},
		{21, `rule "main" is defined twice`, []string{"rule main", "rule main { step take beta step choose firstn 0 type osd step emit }\nrule main"}},
		{20, `rule "none" cannot be honoured: it has no "step take"`, []string{"rule main", "rule none { }\nrule main"}},
		{21, `choose_args "1", from line 20, has no closing "}"`, []string{"rule main", "choose_args 1 { { bucket_id -1 }\nrule main"}},
		{23, `bucket "dafault" is not defined; did you mean "default"?`, []string{"take default", "take dafault"}},
		{23, `class "sssd" is not defined; did you mean "ssd"?`, []string{"default class hdd", "default class sssd"}},
		{23, `rule "main" cannot be honoured: it takes the device "osd.7"`, []string{"take default", "take osd.7"}},
		{23, "this take is never emitted", []string{"step emit", ""}},
		{24, `"step chooseleaf" has no "step take"`, []string{"step take default class hdd", ""}},
		{24, `type "rack" is not defined`, []string{"type host", "type rack"}},
		{24, `unknown step "chooseleef"; did you mean "chooseleaf"?`, []string{"chooseleaf", "chooseleef"}},
		{24, `expected firstn or indep, and found "0"`, []string{"firstn ", ""}},
		{25, "it emits buckets, not OSDs", []string{"chooseleaf", "choose"}},
		{25, "the take on line 23 is never emitted", []string{"step emit", "step take beta"}},
		{25, "already reaches OSDs", []string{"step emit", "step choose firstn 1 type osd\nstep emit"}},
		{27, `found "}"`, []string{"emit\n}", "emit\n}\n}"}},
	} {
		for _, end := range []string{"\n", "\r\n", "\r", "\r\r\n"} {
			_, err := Parse("map", []byte(strings.ReplaceAll(edit(t, c.edits...), "\n", end)))
			if err == nil || !strings.HasPrefix(err.Error(), fmt.Sprintf("map: line %d: ", c.line)) || !strings.Contains(err.Error(), c.want) {
				t.Errorf("want line %d and %s; lines that end in %q give %v", c.line, c.want, end, err)
			}
		}
	}
}

func encode(t testing.TB, order unicode.Endianness, mark unicode.BOMPolicy, text string) string {
	t.Helper()
	encoded, err := unicode.UTF16(order, mark).NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

func TestOtherFiles(t *testing.T) {
	for _, c := range [][2]string{
		{"", "it is empty"},
		{"\ufeff# begin crush map\r\n", "it is empty"},
		{"device 0 osd.0\n", "defines no buckets"},
		{"\x00\x00\x01\x00\x08\x00", "it is a compiled CRUSH map"},
		{"\n{\n  \"devices\": []\n}", "looks like JSON"},
		{encode(t, unicode.LittleEndian, unicode.IgnoreBOM, small), "save it as UTF-8"},
		{"\x1b[32m" + small, "line 1: there are a terminal's colour codes"},
		{"ID  CLASS  WEIGHT  TYPE NAME\n-1  6.5  root default\n", `line 1: expected tunable, device`},
	} {
		if _, err := Parse("map", []byte(c[0])); err == nil || !strings.Contains(err.Error(), c[1]) {
			t.Errorf("%.20q: want %q, got %v", c[0], c[1], err)
		}
	}
}

func TestOnlyTheNeededRuleMustBeUsable(t *testing.T) {
	text := []byte(small + "rule pinned {\nstep take osd.1\nstep emit\n}\n")
	m, err := ParseForRule("map", text, "main")
	if err != nil || !reflect.DeepEqual(m.Topology.Spec(), smallSpec()) || !strings.Contains(m.Note, `left out: "pinned" (line 28)`) {
		t.Errorf("got %+v, %v", m, err)
	}
	if _, err := ParseForRule("map", text, "pinned"); err == nil {
		t.Error("the unusable rule was accepted")
	}
}

func TestSavedFormsReadTheSame(t *testing.T) {
	for name, text := range samples(t) {
		crlf := strings.ReplaceAll(text, "\n", "\r\n")
		bare := regexp.MustCompile("#.*").ReplaceAllString(text, "")
		want := mustParse(t, text)
		for form, saved := range map[string]string{
			"CRLF":             crlf,
			"CR":               strings.ReplaceAll(text, "\n", "\r"),
			"BOM":              "\ufeff" + crlf,
			"DOS":              crlf + "\x1a",
			"UTF-16LE":         encode(t, unicode.LittleEndian, unicode.UseBOM, crlf),
			"UTF-16BE":         encode(t, unicode.BigEndian, unicode.UseBOM, crlf),
			"tabs":             regexp.MustCompile(`(?m)^[^#\n]*`).ReplaceAllStringFunc(text, strings.NewReplacer(" ", "\t").Replace),
			"pasted":           strings.ReplaceAll(text, "\t", "\u00a0 \u00a0 "),
			"trailing blanks":  strings.ReplaceAll(text, "\n", " \t\n\n"),
			"comments":         strings.ReplaceAll(text, "\n", "# caf\xe9 { step emit }\n"),
			"no final newline": strings.TrimSpace(bare),
			"tight braces":     strings.ReplaceAll(text, " {", "{"),
			"one line":         strings.ReplaceAll(bare, "\n", " "),
		} {
			if got, err := Parse("map", []byte(saved)); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("%s as %s reads differently: %v", name, form, err)
			}
		}
	}
}

// wide has so many OSDs, each in a host of its own.
func wide(osds int) string {
	var devices, hosts, root strings.Builder
	for i := range osds {
		fmt.Fprintf(&devices, "device %d osd.%d\n", i, i)
		fmt.Fprintf(&hosts, "host h%d {\nitem osd.%d weight 1\n}\n", i, i)
		fmt.Fprintf(&root, "item h%d weight 1\n", i)
	}
	return devices.String() + hosts.String() + "root default {\n" + root.String() + "}\n"
}

// deep has so many levels of buckets, a line to each.
func deep(levels int) string {
	text := "host b1 { }\n"
	for i := 2; i <= levels; i++ {
		text += fmt.Sprintf("rack b%d { item b%d }\n", i, i-1)
	}
	return text
}

func TestLimits(t *testing.T) {
	if testing.Short() {
		t.Skip("the files are large")
	}
	padded := func(size int) string { return small + "#" + strings.Repeat("x", size-len(small)-1) }
	nested := func(steps int) string {
		return edit(t, "step chooseleaf", strings.Repeat("step choose firstn 1 type host\n", steps-1)+"step chooseleaf")
	}
	rules := func(n int) string {
		var text strings.Builder
		for i := range n {
			fmt.Fprintf(&text, "rule r%d { step take b1 step choose firstn 0 type osd step emit }\n", i)
		}
		return text.String() + deep(1)
	}
	for _, c := range []struct {
		text  func(int) string
		limit int
		want  string
	}{
		{wide, 100_000, `line 100001: "osd.100000" is one too many; the limit is 100,000 OSDs`},
		{deep, 16, `line 2: bucket "b1" is 17 levels deep under "b17"; the limit is 16`},
		{padded, 64 << 20, "larger than 64 MiB"},
		{nested, 16, "line 40: "},
		{rules, 1024, "line 1025: "},
	} {
		mustParse(t, c.text(c.limit))
		if _, err := Parse("map", []byte(c.text(c.limit+1))); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("want %s, got %v", c.want, err)
		}
	}
}

func BenchmarkParse(b *testing.B) {
	for _, osds := range []int{10_000, 100_000} {
		text := wide(osds)
		b.Run(fmt.Sprint(osds), func(b *testing.B) {
			for b.Loop() {
				mustParse(b, text)
			}
		})
	}
}

func FuzzParse(f *testing.F) {
	f.Add(small)
	f.Add(string(Format(awkward(f))))
	for _, text := range samples(f) {
		f.Add(text)
	}
	located := regexp.MustCompile(`^map: (line [1-9]\d*: |it )[^\n]+$`)
	f.Fuzz(func(t *testing.T, text string) {
		m, err := Parse("map", []byte(text))
		if err != nil {
			if !located.MatchString(err.Error()) {
				t.Fatalf("the error has no place: %q", err)
			}
			return
		}
		checkRoundTrip(t, m.Topology)
		for _, rule := range m.Topology.Spec().Rules {
			p, err := m.Topology.Placer(rule.Name, 3, nil)
			if err != nil {
				t.Fatal(err)
			}
			if osds := p.Place(nil, 1, 0); (len(osds) == 3) != (p.Check() == nil) {
				t.Fatalf("rule %s gives %v, and Check %v", rule.Name, osds, p.Check())
			}
		}
	})
}
