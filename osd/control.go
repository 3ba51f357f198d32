package osd

import (
	"context"
	"time"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/conf"
	"github.com/shoal-storage/shoal/internal/control"
	"github.com/shoal-storage/shoal/rados"
)

func (o *daemon) newControl() *control.Service {
	s := control.NewService(o.newestMap)
	control.Handle(s, control.InventoryCall, o.inventory)
	control.Handle(s, control.PledgeCall, o.pledge)
	control.Handle(s, control.LoadCall, o.recentLoad)
	control.Handle(s, control.OpsCall, o.slowOps)
	return s
}

func (o *daemon) pledge(_ context.Context, _ auth.Identity, req control.Pledge) (none control.None, _ error) {
	if err := conf.CheckAddress(req.Addr); err != nil {
		return none, rados.Errorf(rados.Invalid, "%v", err)
	}
	if m := o.newestMap(); o.mon.Led() || m != nil && req.Mon <= m.LastMon {
		return none, rados.Errorf(rados.Guard, "monitors have come up meanwhile; `shoal status` shows them")
	}
	if err := o.pledges.Give(req, time.Now()); err != nil {
		return none, err
	}
	o.mon.Meet([]string{req.Addr})
	return none, nil
}

// inventory takes the map last, so that it is no older than any copy.
func (o *daemon) inventory(context.Context, auth.Identity, control.None) (inv control.Inventory, _ error) {
	o.groups.shaping.Lock()
	defer o.groups.shaping.Unlock()
	for _, g := range o.groups.all(nil) {
		g.mu.Lock()
		inv.Copies = append(inv.Copies, g.pg.Inventory())
		g.mu.Unlock()
	}
	inv.Map, inv.Led, inv.Pledge = o.newestMap(), o.mon.Led(), o.pledges.Last()
	return inv, nil
}
