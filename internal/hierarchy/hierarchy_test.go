package hierarchy

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/placement"
	"github.com/shoal-storage/shoal/rados"
)

func across(name, root, class, typ string) placement.Rule {
	return placement.Rule{Name: name, Takes: []placement.Take{{Root: root, Class: class, Steps: []placement.Step{{Type: typ}}}}}
}

// sample has host a under two roots, and an empty rack and root.
func sample(t *testing.T) *placement.Topology {
	t.Helper()
	spec := placement.Spec{
		Buckets: []placement.Bucket{
			{Name: "a", Type: TypeHost, OSDs: []placement.OSD{0, 1}},
			{Name: "b", Type: TypeHost, OSDs: []placement.OSD{2, 3}},
			{Name: "c", Type: TypeHost, OSDs: []placement.OSD{4}},
			{Name: "rack1", Type: "rack", Buckets: []string{"a", "b"}},
			{Name: "rack2", Type: "rack"},
			{Name: "default", Type: TypeRoot, Buckets: []string{"c", "rack1", "rack2"}},
			{Name: "fast", Type: TypeRoot, Buckets: []string{"a"}},
			{Name: "spare", Type: TypeRoot},
		},
		Rules: []placement.Rule{across("usual", "default", "", TypeHost), across("later", "rack2", "", TypeHost)},
	}
	for id, class := range []string{"ssd", "hdd", "hdd", "hdd", ""} {
		spec.Devices = append(spec.Devices, placement.Device{ID: placement.OSD(id), Key: uint32(id), Class: class, Weight: placement.Weight(10 + id)})
	}
	topology, err := placement.New(spec)
	if err != nil {
		t.Fatal(err)
	}
	return topology
}

// facts gives a line for each device, bucket and rule.
func facts(t *placement.Topology) (lines []string) {
	spec := t.Spec()
	for _, d := range spec.Devices {
		lines = append(lines, fmt.Sprintf("osd.%d key %d weight %d %s", d.ID, d.Key, d.Weight, d.Class))
	}
	for _, b := range spec.Buckets {
		lines = append(lines, fmt.Sprintf("%s %s %v %d", b.Type, b.Name, b.Buckets, b.OSDs))
	}
	for _, r := range spec.Rules {
		lines = append(lines, fmt.Sprintf("rule %s takes %s", r.Name, r.Takes[0].Root))
	}
	return lines
}

// difference lists the facts that are new, and then the subjects of those that have gone.
func difference(before, after *placement.Topology) string {
	was, is := facts(before), facts(after)
	subject := func(line string) string { return strings.Join(strings.Fields(line)[:2], " ") }
	lines := slices.DeleteFunc(slices.Clone(is), func(line string) bool { return slices.Contains(was, line) })
	for _, old := range was {
		if !slices.ContainsFunc(is, func(line string) bool { return subject(line) == subject(old) }) {
			lines = append(lines, "no "+strings.TrimSuffix(subject(old), " key"))
		}
	}
	return strings.Join(lines, "; ")
}

type edit = func(*Tree) error

func with[T any](method func(*Tree, T) error, req T) edit {
	return func(t *Tree) error { return method(t, req) }
}

func add(name, typ, parent string, isNew bool) edit {
	return with((*Tree).AddBucket, monproto.AddBucket{Name: name, Type: typ, Parent: parent, NewType: isNew})
}

func pair(method func(*Tree, monproto.Link) error, item, parent string) edit {
	return with(method, monproto.Link{Item: item, Parent: parent})
}

func rename(from, to string) edit {
	return with((*Tree).RenameBucket, monproto.RenameBucket{From: from, To: to})
}

func setClass(class string, isNew bool, ids ...rados.OSDID) edit {
	return with((*Tree).SetClass, monproto.SetClass{OSDs: ids, Class: class, NewClass: isNew})
}

func edited(before *placement.Topology, e edit) (*placement.Topology, error) {
	tree := Of(before)
	if err := e(tree); err != nil {
		return nil, err
	}
	return tree.Topology()
}

func TestEditsChangeOnlyWhatTheyName(t *testing.T) {
	before := sample(t)
	original := facts(before)
	for i, c := range []struct {
		edit edit
		want string
	}{
		{add("d", TypeHost, "", false), "host d [] []; root default [c d rack1 rack2] []"},
		{add("cold", TypeRoot, "", false), "root cold [] []"},
		{add("s1", "shelf", "rack2", true), "rack rack2 [s1] []; shelf s1 [] []"},
		{add("rack1", "rack", "", false), ""},
		{pair((*Tree).Move, "c", "rack2"), "root default [rack1 rack2] []; rack rack2 [c] []"},
		{pair((*Tree).Move, "a", "rack2"), "rack rack1 [b] []; rack rack2 [a] []"},
		{pair((*Tree).Move, "osd.1", "c"), "host a [] [0]; host c [] [1 4]"},
		{pair((*Tree).Move, "b", "rack1"), ""},
		{pair((*Tree).Link, "b", "fast"), "root fast [a b] []"},
		{pair((*Tree).Unlink, "a", "fast"), "root fast [] []"},
		{rename("a", "z"), "root fast [z] []; rack rack1 [b z] []; host z [] [0 1]; no host a"},
		{rename("default", "main"), "root main [c rack1 rack2] []; rule usual takes main; no root default"},
		{with((*Tree).RemoveBucket, "spare"), "no root spare"},
		{with((*Tree).SetWeight, monproto.SetWeight{OSD: 2, Weight: 99}), "osd.2 key 2 weight 99 hdd"},
		{setClass("nvme", false, 0, 4), "osd.0 key 0 weight 10 nvme; osd.4 key 4 weight 14 nvme"},
		{setClass("tape", true, 4), "osd.4 key 4 weight 14 tape"},
		{with((*Tree).AddRule, across("r", "fast", "ssd", TypeOSD)), "rule r takes fast"},
		{with((*Tree).AddRule, across("usual", "default", "", TypeHost)), ""},
		{with((*Tree).RemoveRule, "later"), "no rule later"},
		{func(t *Tree) error { t.RemoveOSDs([]placement.OSD{0, 4}); return nil }, "host a [] [1]; host c [] []; no osd.0; no osd.4"},
		{with(replace, monproto.Replace{Old: 0, New: 4}), "osd.0 key 4 weight 10 ssd; osd.4 key 0 weight 10 ssd; host a [] [0 1 4]; host c [] []"},
	} {
		after, err := edited(before, c.edit)
		if err != nil {
			t.Errorf("edit %d: %v", i, err)
		} else if got := difference(before, after); got != c.want {
			t.Errorf("edit %d: got %q, want %q", i, got, c.want)
		}
	}
	if !slices.Equal(facts(before), original) {
		t.Error("an edit changed the topology that it began with")
	}
}

func TestF17BadEditsAreRefusedWithTheNearestName(t *testing.T) {
	for _, c := range []struct {
		edit edit
		code rados.Code
		text string
	}{
		{add("r", "rak", "", false), rados.Invalid, `did you mean "rack"?`},
		{add("r", "rack", "defalt", false), rados.Invalid, `did you mean "default"?`},
		{add("a", "rack", "", false), rados.Exists, `host "a" already`},
		{add("osd.9", "rack", "", false), rados.Invalid, "taken for an OSD"},
		{add("x", TypeOSD, "c", true), rados.Invalid, "an OSD is no bucket"},
		{add("a b", "rack", "", false), rados.Invalid, "contains ' '"},
		{pair((*Tree).Move, "c", "rakc2"), rados.Invalid, `did you mean "rack2"?`},
		{pair((*Tree).Move, "rack1", "c"), rados.Invalid, "name the inner bucket first"},
		{pair((*Tree).Move, "osd.0", "rack2"), rados.Invalid, "belongs in a host"},
		{pair((*Tree).Move, "osd.9", "c"), rados.Invalid, "no osd.9"},
		{pair((*Tree).Move, "a", "spare"), rados.Invalid, "unclear which to leave"},
		{pair((*Tree).Link, "b", "rack2"), rados.Invalid, "twice"},
		{pair((*Tree).Unlink, "b", "rack1"), rados.Invalid, "is only in"},
		{pair((*Tree).Unlink, "b", "fast"), rados.Invalid, "is not in"},
		{rename("a", "b"), rados.Exists, `"b" already`},
		{with((*Tree).RemoveBucket, "rack1"), rados.Guard, `still holds "a"`},
		{with((*Tree).RemoveBucket, "c"), rados.Guard, "still holds osd.4"},
		{with((*Tree).RemoveBucket, "rack2"), rados.Guard, `rule "later" starts at`},
		{setClass("nvmee", false, 0), rados.Invalid, `did you mean "nvme"?`},
		{with((*Tree).AddRule, across("r", "fats", "", TypeHost)), rados.Invalid, `did you mean "fast"?`},
		{with((*Tree).AddRule, across("r", "default", "sssd", TypeHost)), rados.Invalid, `did you mean "ssd"?`},
		{with((*Tree).AddRule, across("r", "fast", "", "rack")), rados.Invalid, "has only host, osd, root"},
		{with((*Tree).AddRule, across("r", "default", "", "room")), rados.Invalid, "`shoal bucket add` makes one"},
		{setClass("sdd", false, 0), rados.Invalid, `did you mean "ssd"?`},
		{with((*Tree).AddRule, across("usual", "fast", "", TypeHost)), rados.Exists, "another rule"},
		{with((*Tree).RemoveRule, "usaul"), rados.Invalid, `did you mean "usual"?`},
		{with(replace, monproto.Replace{Old: 0, New: 2}), rados.Invalid, "two copies could land on one machine"},
	} {
		if _, err := edited(sample(t), c.edit); !errors.Is(err, c.code) || !strings.Contains(err.Error(), c.text) {
			t.Errorf("got %v, want %q with %q", err, c.code, c.text)
		}
	}
}

func TestPatchReachesItsTargetAndKeepsKeys(t *testing.T) {
	file := sample(t)
	live, err := edited(file, with(replace, monproto.Replace{Old: 0, New: 1}))
	for _, e := range []edit{rename("rack1", "left"), with((*Tree).RemoveRule, "later"), setClass("ssd", false, 1, 3)} {
		if err == nil {
			file, err = edited(file, e)
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	got, err := edited(live, with((*Tree).Patch, monproto.Diff(live, file)))
	if err != nil {
		t.Fatal(err)
	}
	if diff := difference(file, got); diff != "osd.0 key 1 weight 10 ssd; osd.1 key 0 weight 11 ssd" {
		t.Errorf("the outcome differs from the file by %q", diff)
	}
}

func TestDoubtsNameTheSlipsOfAnEditor(t *testing.T) {
	for want, slip := range map[string]func(*placement.Spec){
		"[]": func(s *placement.Spec) { s.Devices[0].Weight, s.Devices[1].Weight, s.Devices[4].Class = 20, 0, "nvme" },
		`[warning: osd.2 gets the class "hhd", which is new; did you mean "hdd"?]`: func(s *placement.Spec) { s.Devices[2].Class = "hhd" },
		"[warning: the weight of osd.1 rises from 11 MiB to 1 TiB (and 1 more like it);": func(s *placement.Spec) {
			s.Devices[1].Weight, s.Devices[3].Weight = 1<<20, 1<<20
		},
		`[warning: host "b" leaves "rack1", and is in no other bucket;`: func(s *placement.Spec) {
			s.Buckets[slices.IndexFunc(s.Buckets, func(b placement.Bucket) bool { return b.Name == "rack1" })].Buckets = nil
		},
	} {
		spec := sample(t).Spec()
		slip(&spec)
		file, err := placement.New(spec)
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(Doubts(sample(t), file)); !strings.HasPrefix(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestNewBucketsAndHostsGoUnderARenamedRoot(t *testing.T) {
	topology, err := edited(placement.Default(), rename("default", "main"))
	if err == nil {
		topology, err = edited(topology, add("r", "rack", "", false))
	}
	if err == nil {
		topology, err = topology.WithOSD(0, "h", "", 1)
	}
	if err != nil {
		t.Fatal(err)
	}
	if got := facts(topology); !slices.Contains(got, "root main [h r] []") || len(Of(topology).Roots()) != 1 {
		t.Errorf("the topology is %q", got)
	}
}

func replace(t *Tree, req monproto.Replace) error { return t.Replace(req, 10) }

// A topology that is applied whole may have such a bucket, and renaming it is the way out.
func TestABucketNamedLikeAnOSDIsNotThatOSD(t *testing.T) {
	topology, err := sample(t).WithOSD(5, "osd.0", "", 1)
	if err != nil {
		t.Fatal(err)
	}
	tree := Of(topology)
	if got := tree.Parents(0); !slices.Equal(got, []string{"a"}) {
		t.Errorf("osd.0 is in %v", got)
	}
	if err := tree.RenameBucket(monproto.RenameBucket{From: "osd.0", To: "d"}); err != nil {
		t.Fatal(err)
	}
	if topology, err = tree.Topology(); err != nil || Of(topology).Host(5) != "d" {
		t.Errorf("the host was not renamed: %v", err)
	}
}
