package osd

import (
	"context"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/conf"
	"github.com/shoal-storage/shoal/internal/control"
)

func (o *daemon) newControl() *control.Service {
	s := control.NewService(o.newestMap)
	control.Handle(s, control.InventoryCall, o.inventory)
	control.Handle(s, control.LoadCall, o.recentLoad)
	control.Handle(s, control.OpsCall, o.slowOps)
	control.Handle(s, control.MeetCall, func(_ context.Context, _ auth.Identity, req control.Meet) (control.None, error) {
		err := conf.CheckMonitors(req.Monitors)
		if err == nil {
			o.mon.Meet(req.Monitors)
		}
		return control.None{}, err
	})
	return s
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
	inv.Map, inv.Led = o.newestMap(), o.mon.Led()
	return inv, nil
}
