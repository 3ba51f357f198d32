// Package quota words what monitors and clients say of a pool that has reached a quota.
package quota

import (
	"fmt"
	"strings"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/units"
)

// reached goes by the quotas that are set if no flag is: a client's map may be
// older or newer than the one by which its write was refused.
func reached(p *clustermap.Pool) (bytes, objects bool) {
	if p.BytesFull || p.ObjectsFull {
		return p.BytesFull, p.ObjectsFull
	}
	return p.MaxBytes > 0, p.MaxObjects > 0
}

// Cause names the pool and the quota.
func Cause(p *clustermap.Pool) string {
	var limits []string
	bytes, objects := reached(p)
	if bytes {
		limits = append(limits, "max_bytes "+units.Format(p.MaxBytes))
	}
	if objects {
		limits = append(limits, fmt.Sprint("max_objects ", p.MaxObjects))
	}
	if limits == nil {
		return fmt.Sprintf("pool %q has reached its quota", p.Name)
	}
	return fmt.Sprintf("pool %q has reached its quota (%s)", p.Name, strings.Join(limits, ", "))
}

// Next says how to make a pool take writes again.
func Next(p *clustermap.Pool) string {
	bytes, objects := reached(p)
	return Raise(p.Name, bytes || !objects, objects)
}

// Raise says how to get clear of one quota, or both.
func Raise(pool string, bytes, objects bool) string {
	var commands []string
	if bytes {
		commands = append(commands, fmt.Sprintf("`shoal pool set %s max_bytes SIZE`", pool))
	}
	if objects {
		commands = append(commands, fmt.Sprintf("`shoal pool set %s max_objects N`", pool))
	}
	return "remove data, or raise the quota with " + strings.Join(commands, " and ")
}
