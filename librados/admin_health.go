package librados

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/osdclient"
	"github.com/shoal-storage/shoal/internal/sleep"
	"github.com/shoal-storage/shoal/rados"
)

// Settings returns the cluster's settings.
func (c *Client) Settings(ctx context.Context, _ ...AdminOption) (rados.Settings, error) {
	m, err := c.mons.Refresh(ctx)
	if err != nil {
		return rados.Settings{}, adminError(err, "read the settings")
	}
	return m.Settings, nil
}

// SetSetting changes a setting on all daemons, at once and for good. The names
// and values are those of rados.Settings.Set.
func (c *Client) SetSetting(ctx context.Context, name, value string, _ ...AdminOption) error {
	if err := new(rados.Settings).Set(name, value); err != nil { // A typo needs no quorum to be told.
		return err
	}
	return adminError(c.mons.SetSetting(ctx, monproto.SetSetting{Name: name, Value: value}), "set %s", name)
}

// PreviewSetting says what SetSetting would move, and changes nothing. Only
// turning the balancer on moves data.
func (c *Client) PreviewSetting(ctx context.Context, name, value string, _ ...AdminOption) (*rados.Change, error) {
	change, err := c.mons.PreviewSetting(ctx, monproto.SetSetting{Name: name, Value: value})
	if err != nil {
		return nil, adminError(err, "set %.64q", name)
	}
	return &change, nil
}

// PGs returns the status of a pool's placement groups, in order.
func (c *Client) PGs(ctx context.Context, pool string, _ ...AdminOption) (pgs []rados.PGStatus, err error) {
	p, err := c.latestPool(ctx, pool)
	if err == nil {
		pgs, err = c.mons.PGs(ctx, p.ID, 0, p.PGs())
	}
	if err != nil {
		return nil, &OpError{Op: "list PGs", Pool: pool, Err: monError(err)}
	}
	c.traceDamageOf(ctx, pgs)
	return pgs, nil
}

// PG returns the status of the placement group with an id such as "1.2f". The
// pool's name may stand for its number.
func (c *Client) PG(ctx context.Context, id string, _ ...AdminOption) (*rados.PGStatus, error) {
	m, err := c.mons.Refresh(ctx)
	if err != nil {
		return nil, adminError(err, "query a PG")
	}
	pg, err := findPG(m, id)
	if err != nil {
		return nil, err
	}
	pgs, err := c.mons.PGs(ctx, pg.Pool, pg.Index(), 1)
	if err == nil && len(pgs) == 0 {
		err = rados.Errorf(rados.Invalid, "its pool no longer has it")
	}
	if err != nil {
		return nil, adminError(err, "query PG %s", pg)
	}
	c.traceDamageOf(ctx, pgs)
	return &pgs[0], nil
}

func findPG(m *clustermap.Map, id string) (rados.PGID, error) {
	dot := strings.LastIndexByte(id, '.')
	index, err := strconv.ParseUint(id[dot+1:], 16, 31)
	if dot < 1 || err != nil {
		return rados.PGID{}, rados.Errorf(rados.Invalid, "%.64q is not the id of a PG, such as 1.2f; `shoal pg ls POOL` lists them", id)
	}
	pool := m.PoolNamed(id[:dot])
	if number, err := strconv.ParseUint(id[:dot], 10, 32); err == nil {
		pool = m.Pool(rados.PoolID(number))
	}
	switch {
	case pool == nil:
		return rados.PGID{}, fmt.Errorf("PG %.160q: %w", id, noPool(m, id[:dot]))
	case int(index) >= pool.PGs():
		return rados.PGID{}, rados.Errorf(rados.Invalid, "there is no PG %s: pool %q has %s to %s", id, pool.Name, pool.PG(0), pool.PG(pool.PGs()-1))
	}
	return pool.PG(int(index)), nil
}

// PreviewLost says what MarkLost would cost, and changes nothing. The OSD must be down.
func (c *Client) PreviewLost(ctx context.Context, id rados.OSDID, _ ...AdminOption) (*rados.Loss, error) {
	loss, err := c.mons.PreviewLost(ctx, id)
	if err != nil {
		return nil, adminError(err, "preview the loss of osd.%d", id)
	}
	return &loss, nil
}

// MarkLost gives up the copies on an OSD for good and marks it out, so that
// placement groups stop waiting for it. loss comes from PreviewLost. If more
// would be lost by now, nothing changes and the error matches ErrGuard.
func (c *Client) MarkLost(ctx context.Context, loss *rados.Loss, _ ...AdminOption) error {
	if loss == nil {
		return rados.Errorf(rados.Invalid, "MarkLost needs the result of PreviewLost")
	}
	m, err := c.mons.Refresh(ctx)
	if err == nil {
		err = c.mons.MarkLost(ctx, monproto.MarkLost{
			OSD: loss.OSD, UpFrom: loss.UpFrom,
			Unsure: existingPGs(m, loss.Unsure), Writes: existingPGs(m, loss.Writes), Objects: existingPGs(m, loss.Objects),
		})
	}
	return adminError(err, "mark osd.%d lost", loss.OSD)
}

// existingPGs may skip what it cannot find: that accepts less loss, never more.
func existingPGs(m *clustermap.Map, list []rados.LossPG) (pgs []rados.PGID) {
	for _, l := range list {
		if pg, err := findPG(m, l.ID); err == nil {
			pgs = append(pgs, pg)
		}
	}
	return pgs
}

// A ScrubOption changes what Scrub does.
type ScrubOption func(*scrubSettings)

type scrubSettings struct{ onProgress func(*rados.ScrubReport) }

// OnScrubProgress has Scrub call f a few times a second, with the totals so far.
func OnScrubProgress(f func(*rados.ScrubReport)) ScrubOption {
	return func(s *scrubSettings) { s.onProgress = f }
}

// Scrub has every copy of a pool's objects verified, compared and repaired, and
// returns when that is done. Objects beyond repair are in the report, and are
// not an error. If ctx ends first the scrub goes on, and the error says what
// was still pending.
func (c *Client) Scrub(ctx context.Context, pool string, opts ...ScrubOption) (*rados.ScrubReport, error) {
	var s scrubSettings
	for _, opt := range opts {
		opt(&s)
	}
	report, err := c.scrub(ctx, pool, s)
	if err != nil {
		return nil, &OpError{Op: "scrub", Pool: pool, Err: monError(err)}
	}
	return report, nil
}

func (c *Client) scrub(ctx context.Context, name string, s scrubSettings) (*rados.ScrubReport, error) {
	pool, err := c.latestPool(ctx, name)
	if err != nil {
		return nil, err
	}
	round, err := c.mons.StartScrub(ctx, pool.ID)
	if err != nil {
		return nil, err
	}
	pending := ""
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		report, err := c.mons.ScrubProgress(ctx, monproto.ScrubProgress{Pool: pool.ID, Round: round})
		if err == nil {
			if s.onProgress != nil {
				s.onProgress(&report)
			}
			if report.Done == report.PGs {
				c.traceDamage(ctx, name, report.Damage)
				return &report, nil
			}
			pending, err = report.Pending, sleep.For(ctx, pause)
		}
		switch {
		case err != nil && ctx.Err() != nil && pending != "":
			return nil, osdclient.Interruption(ctx, "the scrub, which goes on: "+pending)
		case err != nil:
			return nil, err
		}
	}
}

// latestPool finds a pool in the monitors' newest map.
func (c *Client) latestPool(ctx context.Context, name string) (*clustermap.Pool, error) {
	m, err := c.mons.Refresh(ctx)
	if err != nil {
		return nil, err
	}
	if pool := m.PoolNamed(name); pool != nil {
		return pool, nil
	}
	return nil, noPool(m, name)
}

func adminError(err error, format string, args ...any) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", fmt.Sprintf(format, args...), monError(err))
}
