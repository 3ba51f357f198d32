package mon

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

// maxCause bounds the characters of an OSD's account of its damage.
const maxCause = 160

// inspect answers from the leader's state and reports.
func inspect[Rep any](ctx context.Context, d *Monitor, answer func(*survey) (Rep, error)) (rep Rep, err error) {
	if err = d.node.barrier(ctx); err == nil {
		d.survey(func(s *survey) { rep, err = answer(s) })
	}
	return rep, err
}

// survey runs f while the state and the reports hold still.
func (d *Monitor) survey(f func(*survey)) {
	d.node.read(func(state *monstate.State) {
		d.reports.mu.Lock()
		defer d.reports.mu.Unlock()
		f(newSurvey(state, d.reports, time.Now()))
	})
}

func (d *Monitor) records(_ context.Context, _ *wire.Conn, req monproto.Records) (rep monproto.RecordsReply, err error) {
	if _, err = d.leading(); err == nil {
		err = checkBatch(len(req.PGs))
	}
	if err == nil {
		d.node.read(func(s *monstate.State) {
			for _, pg := range req.PGs {
				rep.Records = append(rep.Records, s.Record(pg))
			}
		})
	}
	return rep, err
}

// rebuild keeps refusals out of the log, since the OSD asks again and again.
func (d *Monitor) rebuild(ctx context.Context, c *wire.Conn, req monproto.Rebuild) (monproto.EpochReply, error) {
	id := caller(c)
	req.Cause = fmt.Sprintf("%.*s", maxCause, monstate.Printable(req.Cause))
	osd, err := inspect(ctx, d, func(s *survey) (*clustermap.OSD, error) { return s.m.OSD(id), s.checkRebuild(id, req.Disk) })
	r := monstate.Result{Err: err}
	if err == nil {
		r = d.node.propose(ctx, monstate.Command{From: id, Rebuild: &req})
	}
	switch {
	case r.Err == nil:
		d.reports.setDamaged(id, nil)
		d.log.Warn("OSD may rebuild its store", "osd", id, "cause", req.Cause, "epoch", r.Epoch)
	case errors.Is(r.Err, rados.Guard) && osd != nil:
		d.reports.setDamaged(id, &damagedOSD{upFrom: osd.UpFrom, cause: req.Cause})
		if osd.Up { // Another damaged OSD must not count on it.
			if _, err := d.markDown(ctx, monproto.Down{OSD: id, UpFrom: osd.UpFrom, Reason: "it is damaged: " + req.Cause}); err != nil {
				return monproto.EpochReply{}, err
			}
		}
	}
	return monproto.EpochReply{Epoch: r.Epoch}, r.Err
}

// decree commits an admin's command, and logs who gave it.
func (d *Monitor) decree(ctx context.Context, c *wire.Conn, cmd monstate.Command, what string, args ...any) (monproto.EpochReply, error) {
	r := d.node.propose(ctx, cmd)
	if r.Err == nil {
		d.log.Info(what, append(args, "epoch", r.Epoch, "by", c.Peer().String())...)
	}
	return monproto.EpochReply{Epoch: r.Epoch}, r.Err
}

func (d *Monitor) setSetting(ctx context.Context, c *wire.Conn, req monproto.SetSetting) (monproto.EpochReply, error) {
	return d.decree(ctx, c, monstate.Command{SetSetting: &req}, "changed a setting", "name", req.Name, "value", req.Value)
}

func (d *Monitor) markLost(ctx context.Context, c *wire.Conn, req monproto.MarkLost) (monproto.EpochReply, error) {
	rep, err := d.decree(ctx, c, monstate.Command{MarkLost: &req}, "OSD is lost",
		"osd", req.OSD, "pgs_need_others", len(req.Unsure), "pgs_may_lose_writes", len(req.Writes), "pgs_lose_objects", len(req.Objects))
	if err == nil {
		d.reports.setDamaged(req.OSD, nil)
		d.reports.forget(req.Objects)
	}
	return rep, err
}

func (d *Monitor) previewLost(ctx context.Context, _ *wire.Conn, req monproto.PreviewLost) (rados.Loss, error) {
	return inspect(ctx, d, func(s *survey) (rados.Loss, error) { return s.loss(req.OSD) })
}

func (d *Monitor) listPGs(ctx context.Context, c *wire.Conn, req monproto.ListPGs) (monproto.PGList, error) {
	if req.From < 0 || req.Count < 1 {
		return monproto.PGList{}, rados.Errorf(rados.Invalid, "%d PGs from number %d on are no range", req.Count, req.From)
	}
	o := d.onlooker(c)
	if err := o.checkPool(req.Pool); err != nil {
		return monproto.PGList{}, err
	}
	list, err := inspect(ctx, d, func(s *survey) (monproto.PGList, error) { return s.listPGs(req) })
	o.censorPGs(req.Pool, list.PGs)
	return list, err
}
