// Package poolprop reads and writes the properties of a pool as text.
package poolprop

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/suggest"
	"github.com/shoal-storage/shoal/internal/units"
	"github.com/shoal-storage/shoal/rados"
)

const (
	maxValue = 256
	// minQuota catches a forgotten unit.
	minQuota  = 1 << 10
	unlimited = "unlimited"
)

// Property is something of a pool that an admin can read and, but for its code, change.
type Property struct {
	Name, Help string
	Get        func(*clustermap.Pool) string // Parse takes it back, if it can be changed.
	set        func(req *monproto.SetPool, text string) error
}

// All lists the properties.
var All = []Property{
	{
		"size", "copies or shards of each object",
		func(p *clustermap.Pool) string { return strconv.Itoa(p.Size) },
		func(req *monproto.SetPool, text string) (err error) { req.Size, err = copies(text); return err },
	},
	{
		"min_size", "copies or shards below which data is not served",
		func(p *clustermap.Pool) string { return strconv.Itoa(p.MinSize) },
		func(req *monproto.SetPool, text string) (err error) { req.MinSize, err = copies(text); return err },
	},
	{"ec", "the erasure code, which is fixed: data+parity shards", getErasure, setErasure},
	{"ack", "copies that a write waits for: quorum or all", func(p *clustermap.Pool) string { return string(p.Ack) }, setAck},
	{
		"rule", "the rule that places the copies",
		func(p *clustermap.Pool) string { return p.Rule },
		func(req *monproto.SetPool, text string) error { req.Rule = &text; return nil },
	},
	{"pgs", "placement groups: a power of two, or auto", func(p *clustermap.Pool) string { return strconv.Itoa(p.TargetPGs()) }, setPGs},
	{"autoscale", "whether the monitors choose the number of PGs", getAutoscale, setAutoscale},
	{"max_bytes", "the quota of bytes, counting one copy", func(p *clustermap.Pool) string { return quota(p.MaxBytes, units.Size(p.MaxBytes).String()) }, setMaxBytes},
	{"max_objects", "the quota of objects", func(p *clustermap.Pool) string { return quota(p.MaxObjects, strconv.FormatInt(p.MaxObjects, 10)) }, setMaxObjects},
	{MaxIOPS, "the cap on ops a second, for all clients together", getMaxIOPS, setMaxIOPS},
	{MaxBandwidth, "the cap on bytes a second, read and written", getMaxBandwidth, setMaxBandwidth},
}

// Names lists the names of the properties.
func Names() (names []string) {
	for _, p := range All {
		names = append(names, p.Name)
	}
	return names
}

// cephNames are not taken, but earn a better hint than their spelling would.
var cephNames = map[string]string{"pg_num": "pgs", "pgp_num": "pgs", "crush_rule": "rule", "pg_autoscale_mode": "autoscale"}

// Find also takes a name that is written with hyphens. Its errors match rados.Invalid.
func Find(name string) (Property, error) {
	plain := strings.ReplaceAll(name, "-", "_")
	if i := slices.Index(Names(), plain); i >= 0 {
		return All[i], nil
	}
	hint := suggest.Hint(plain, Names())
	if ours, ok := cephNames[plain]; ok {
		hint = fmt.Sprintf("; did you mean %q?", ours)
	} else if hint == "" {
		hint = "; the properties are " + strings.Join(Names(), ", ")
	}
	return Property{}, rados.Errorf(rados.Invalid, "a pool has no property %.64q%s", name, hint)
}

// Parse returns the request that sets a property. Its errors match rados.Invalid.
func Parse(name, value string) (req monproto.SetPool, err error) {
	p, err := Find(name)
	if err != nil {
		return req, err
	}
	text := strings.TrimSpace(value)
	if len(text) > maxValue {
		return req, rados.Errorf(rados.Invalid, "%s: the value %.20q... is too long", p.Name, text)
	}
	if err := p.set(&req, text); err != nil {
		return monproto.SetPool{}, rados.Errorf(rados.Invalid, "%s: %v", p.Name, err)
	}
	return req, nil
}

func isOneOf(text string, words ...string) bool { return slices.Contains(words, strings.ToLower(text)) }

func copies(text string) (*int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 || n > rados.MaxPoolSize {
		return nil, fmt.Errorf("%q is not a number of copies or shards from 1 to %d", text, rados.MaxPoolSize)
	}
	return &n, nil
}

func setAck(req *monproto.SetPool, text string) error {
	if !isOneOf(text, string(rados.AckQuorum), string(rados.AckAll)) {
		return fmt.Errorf("%q is not %s or %s", text, rados.AckQuorum, rados.AckAll)
	}
	req.Ack = new(rados.AckMode(strings.ToLower(text)))
	return nil
}

func setPGs(req *monproto.SetPool, text string) error {
	if isOneOf(text, "auto") {
		req.Autoscale = new(true)
		return nil
	}
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil || n < 1 {
		return fmt.Errorf(`%q is not a power of two, such as 64, or "auto"`, text)
	}
	req.PGs = new(int(n))
	return nil
}

func getAutoscale(p *clustermap.Pool) string {
	if p.Autoscale {
		return "on"
	}
	return "off"
}

func setAutoscale(req *monproto.SetPool, text string) error {
	on := isOneOf(text, "on", "true", "yes")
	if !on && !isOneOf(text, "off", "false", "no") {
		return fmt.Errorf("%q is not on or off", text)
	}
	req.Autoscale = &on
	return nil
}

func quota(n int64, text string) string {
	if n == 0 {
		return unlimited
	}
	return text
}

// lifts takes zero for no quota, as Ceph does.
func lifts(text string) bool { return isOneOf(text, unlimited, "none", "off", "0") }

func setMaxBytes(req *monproto.SetPool, text string) error {
	if lifts(text) {
		req.MaxBytes = new(int64(0))
		return nil
	}
	n, err := units.Parse(text)
	switch {
	case err != nil:
		return fmt.Errorf("%w (or %q)", err, unlimited)
	case n == 0:
		return errors.New(`a limit cannot be zero; write "unlimited" for none`)
	case n < minQuota:
		return fmt.Errorf("%d bytes is next to nothing; add a unit, as in %dGiB", n, n)
	}
	req.MaxBytes = &n
	return nil
}

func setMaxObjects(req *monproto.SetPool, text string) error {
	n, err := strconv.ParseInt(text, 10, 64)
	if !lifts(text) && (err != nil || n < 1) {
		return fmt.Errorf("%q is not a whole number, or %q", text, unlimited)
	}
	req.MaxObjects = &n
	return nil
}
