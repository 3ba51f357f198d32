package hierarchy

import (
	"cmp"
	"slices"

	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/placement"
)

// SetWeight sets the weight of an OSD.
func (t *Tree) SetWeight(req monproto.SetWeight) error {
	d, err := t.device(req.OSD)
	if err == nil {
		d.Weight = req.Weight
	}
	return err
}

// classes lists the usual classes, and those in use.
func (t *Tree) classes() []string {
	classes := slices.Clone(usualClasses)
	for _, d := range t.spec.Devices {
		classes = append(classes, d.Class)
	}
	return distinct(classes)
}

// CheckClass refuses a class that is neither usual nor in use.
func (t *Tree) CheckClass(class string) error {
	if classes := t.classes(); class != "" && !slices.Contains(classes, class) {
		return unknown("class", class, classes, "use hdd, ssd or nvme, or add --new")
	}
	return nil
}

// SetClass sets the class of some OSDs.
func (t *Tree) SetClass(req monproto.SetClass) error {
	if err := t.CheckClass(req.Class); err != nil && !req.NewClass {
		return err
	}
	for _, id := range req.OSDs {
		d, err := t.device(id)
		if err != nil {
			return err
		}
		d.Class = req.Class
	}
	return nil
}

// RemoveOSDs removes OSDs. Their hosts stay, for the next disks.
func (t *Tree) RemoveOSDs(ids []placement.OSD) {
	for _, id := range ids {
		for _, parent := range t.Parents(id) {
			item{typ: TypeOSD, osd: id}.leave(t.buckets[parent])
		}
	}
	t.spec.Devices = slices.DeleteFunc(t.spec.Devices, func(d placement.Device) bool { return slices.Contains(ids, d.ID) })
}

// Replace gives an OSD a weight, and the key, class and buckets of an old one, which
// gets its key in return. So at equal weight it draws exactly what the old one drew.
func (t *Tree) Replace(req monproto.Replace, weight placement.Weight) error {
	old, noOld := t.device(req.Old)
	heir, noHeir := t.device(req.New)
	if err := cmp.Or(noOld, noHeir); err != nil {
		return err
	}
	// Listed apart from its neighbours, it could get a second copy of their PGs.
	if host := t.Host(req.New); host != "" && !slices.Contains(t.Parents(req.Old), host) && len(t.buckets[host].OSDs) > 1 {
		return invalid("osd.%d shares host %q with other OSDs, and osd.%d is in host %q, so two copies could land on one machine; "+
			"put the new disk into the old one's host, or use `shoal osd drain %[3]d`", req.New, host, req.Old, t.Host(req.Old))
	}
	old.Key, heir.Key, heir.Class = heir.Key, old.Key, old.Class
	heir.Weight = weight
	it := item{typ: TypeOSD, osd: req.New}
	for _, parent := range t.Parents(req.New) {
		it.leave(t.buckets[parent])
	}
	for _, parent := range t.Parents(req.Old) {
		t.buckets[parent].OSDs = append(t.buckets[parent].OSDs, req.New)
	}
	return nil
}
