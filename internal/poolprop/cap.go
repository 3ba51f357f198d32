package poolprop

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/units"
	"github.com/shoal-storage/shoal/rados"
)

// The properties that keys have too.
const (
	MaxIOPS      = "max_iops"
	MaxBandwidth = "max_bandwidth"
)

// ParseCap is Parse for a key.
func ParseCap(name, value string) (monproto.SetCap, error) {
	if plain := strings.ReplaceAll(name, "-", "_"); plain != MaxIOPS && plain != MaxBandwidth {
		return monproto.SetCap{}, rados.Errorf(rados.Invalid, "a key has no property %.64q; the properties are %s and %s", name, MaxIOPS, MaxBandwidth)
	}
	req, err := Parse(name, value)
	return req.SetCap, err
}

func getMaxIOPS(p *clustermap.Pool) string {
	return quota(p.Cap.IOPS, strconv.FormatInt(p.Cap.IOPS, 10))
}

func getMaxBandwidth(p *clustermap.Pool) string {
	return quota(p.Cap.Bandwidth, units.Size(p.Cap.Bandwidth).String())
}

func setMaxIOPS(req *monproto.SetPool, text string) error {
	n, err := strconv.ParseInt(text, 10, 64)
	if !lifts(text) && (err != nil || n < 1) {
		return fmt.Errorf("%q is not a whole number of ops a second, or %q", text, unlimited)
	}
	req.MaxIOPS = &n
	return nil
}

func setMaxBandwidth(req *monproto.SetPool, text string) error {
	var size monproto.SetPool
	err := setMaxBytes(&size, strings.TrimSuffix(text, "/s"))
	req.MaxBandwidth = size.MaxBytes
	return err
}
