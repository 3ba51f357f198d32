package monproto

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"

	"github.com/shoal-storage/shoal/placement"
)

// Patch is the difference between two topologies with the same OSDs. So a
// request grows with the edit, and not with the cluster.
type Patch struct {
	Base string // The Digest of the topology that it applies to.

	// New or changed.
	Devices []placement.Device
	Buckets []placement.Bucket
	Rules   []placement.Rule

	RemovedBuckets, RemovedRules []string
}

// Digest tells topologies apart.
func Digest(t *placement.Topology) string {
	data, _ := t.MarshalBinary() // It cannot fail.
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:8])
}

// Diff returns the patch from one topology to another. It ignores placement keys,
// which only a replacement changes.
func Diff(from, to *placement.Topology) *Patch {
	p, old, next := &Patch{Base: Digest(from)}, from.Spec(), to.Spec()
	for _, d := range next.Devices {
		if was, ok := from.Device(d.ID); !ok || was.Class != d.Class || was.Weight != d.Weight {
			p.Devices = append(p.Devices, d)
		}
	}
	p.Buckets, p.RemovedBuckets = diff(old.Buckets, next.Buckets, bucketName, func(a, b placement.Bucket) bool {
		return a.Type == b.Type && slices.Equal(a.Buckets, b.Buckets) && slices.Equal(a.OSDs, b.OSDs)
	})
	p.Rules, p.RemovedRules = diff(old.Rules, next.Rules, ruleName, SameRule)
	return p
}

// SameRule reports whether two rules place alike.
func SameRule(a, b placement.Rule) bool {
	return slices.EqualFunc(a.Takes, b.Takes, func(a, b placement.Take) bool {
		return a.Root == b.Root && a.Class == b.Class && slices.Equal(a.Steps, b.Steps)
	})
}

// Empty reports whether p changes nothing.
func (p *Patch) Empty() bool {
	return len(p.Devices)+len(p.Buckets)+len(p.Rules)+len(p.RemovedBuckets)+len(p.RemovedRules) == 0
}

// Merge puts the buckets and rules of p into spec.
func (p *Patch) Merge(spec *placement.Spec) {
	spec.Buckets = patch(spec.Buckets, p.Buckets, p.RemovedBuckets, bucketName)
	spec.Rules = patch(spec.Rules, p.Rules, p.RemovedRules, ruleName)
}

func bucketName(b placement.Bucket) string { return b.Name }
func ruleName(r placement.Rule) string     { return r.Name }

func diff[T any](old, next []T, name func(T) string, same func(a, b T) bool) (changed []T, removed []string) {
	left := make(map[string]T, len(old))
	for _, item := range old {
		left[name(item)] = item
	}
	for _, item := range next {
		if was, ok := left[name(item)]; !ok || !same(was, item) {
			changed = append(changed, item)
		}
		delete(left, name(item))
	}
	for gone := range left {
		removed = append(removed, gone)
	}
	slices.Sort(removed)
	return changed, removed
}

func patch[T any](list, changed []T, removed []string, name func(T) string) []T {
	drop := map[string]bool{}
	for _, gone := range removed {
		drop[gone] = true
	}
	for _, item := range changed {
		drop[name(item)] = true
	}
	return append(slices.DeleteFunc(list, func(item T) bool { return drop[name(item)] }), changed...)
}
