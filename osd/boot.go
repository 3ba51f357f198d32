package osd

import (
	"context"
	"math/rand/v2"

	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/rados"
)

func (o *daemon) boot() bool {
	label := o.store.Label()
	req := monproto.Boot{Disk: label.Disk, Nonce: rand.Uint64(), Addr: o.Addr(), Host: o.conf.Host, Class: o.conf.Class, Size: label.Size}
	return o.insist("take this OSD", func() error {
		if err := o.mon.Connect(o.ctx); err != nil {
			return err
		}
		upFrom, err := o.mon.Boot(o.ctx, req)
		if err == nil {
			o.upFrom.Store(uint64(upFrom))
			o.log.Info("up", "epoch", upFrom)
		}
		return err
	})
}

func (o *daemon) markDown(reason string) {
	upFrom := rados.Epoch(o.upFrom.Load())
	if upFrom == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(o.ctx, farewell)
	defer cancel()
	if err := o.mon.Down(ctx, monproto.Down{OSD: o.conf.ID, UpFrom: upFrom, Reason: reason}); err != nil {
		o.log.Info("stopping without telling the monitors", "cause", err)
	}
}

func (o *daemon) followMaps() {
	w := worker{o: o}
	for booted := o.boot(); booted; {
		changed := o.mon.Changed()
		m := o.mon.Map()
		o.publish(&w, m)
		self := m.OSD(o.conf.ID)
		if (self == nil || !self.Up || uint64(self.UpFrom) != o.upFrom.Load()) && !o.leaving.Load() {
			o.log.Warn("marked down while running; booting again", "epoch", m.Epoch)
			booted = o.pause(redialAfter) && o.boot()
			continue
		}
		select {
		case <-changed:
		case <-o.ctx.Done():
			return
		}
	}
}
