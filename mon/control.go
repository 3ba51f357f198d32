package mon

import (
	"context"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/control"
)

func (d *Monitor) newControl() *control.Service {
	s := control.NewService(func() *clustermap.Map { return d.node.view.Load().m })
	control.Handle(s, control.BackupCall, d.backup)
	return s
}

func (d *Monitor) backup(ctx context.Context, by auth.Identity, req control.Take) (b control.Backup, err error) {
	if d.conf.CA == nil {
		return b, errNoCA
	}
	if req.Current {
		if err := d.node.barrier(ctx); err != nil {
			return b, err
		}
	}
	snap, err := d.node.snapshot(ctx)
	if err != nil {
		return b, err
	}
	at := snap.GetMetadata()
	d.log.Info("gave out a backup", "index", at.GetIndex(), "by", by.String())
	return control.Backup{CA: d.conf.CA.Credentials(), State: snap.GetData(), Index: at.GetIndex(), Term: at.GetTerm(), Taken: d.clocks.now()}, nil
}
