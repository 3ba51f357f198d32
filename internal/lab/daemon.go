package lab

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/shoal-storage/shoal/internal/provision"
	"github.com/shoal-storage/shoal/rados"
)

// Kind is a kind of daemon.
type Kind string

// The kinds.
const (
	Mon Kind = "mon"
	OSD Kind = "osd"
)

// Daemon names one daemon of a cluster.
type Daemon struct {
	Kind Kind
	ID   int
}

// ParseDaemon reads "mon.0", "osd.1", or "1" for an OSD.
func ParseDaemon(text string) (Daemon, error) {
	kind, number, dotted := strings.Cut(text, ".")
	if !dotted {
		kind, number = string(OSD), text
	}
	id, err := strconv.ParseUint(number, 10, 31)
	if err != nil || Kind(kind) != Mon && Kind(kind) != OSD {
		return Daemon{}, fmt.Errorf("%q is not a daemon's name; write it like osd.1, 1 or mon.0", text)
	}
	return Daemon{Kind(kind), int(id)}, nil
}

func (d Daemon) String() string { return fmt.Sprintf("%s.%d", d.Kind, d.ID) }

// Dir is the daemon's own folder.
func (d Daemon) Dir(layout *provision.Layout) string {
	if d.Kind == Mon {
		return layout.MonDir(rados.MonID(d.ID))
	}
	return layout.OSDDir(rados.OSDID(d.ID))
}

// Check refuses a daemon that the cluster does not have.
func (d Daemon) Check(layout *provision.Layout) error {
	n := layout.OSDs
	if d.Kind == Mon {
		n = layout.Mons
	}
	if 0 <= d.ID && d.ID < n {
		return nil
	}
	has := Daemon{d.Kind, 0}.String()
	if n > 1 {
		has += " to " + Daemon{d.Kind, n - 1}.String()
	}
	return fmt.Errorf("the cluster in %s has no %v, only %s", layout.Dir, d, has)
}

// Daemons lists a cluster's monitors, then its OSDs.
func Daemons(layout *provision.Layout) []Daemon {
	var all []Daemon
	for id := range layout.Mons {
		all = append(all, Daemon{Mon, id})
	}
	for id := range layout.OSDs {
		all = append(all, Daemon{OSD, id})
	}
	return all
}
