package mon

import (
	"fmt"

	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/rados"
)

func (s *survey) checkSlowOps() {
	var ids []rados.OSDID
	var total int
	var worst monproto.SlowOps
	for _, osd := range s.status.OSDs {
		if !osd.Reporting {
			continue
		}
		if slow := s.reports.osds[osd.ID].slowOps; slow.Count > 0 {
			if ids, total = append(ids, osd.ID), total+slow.Count; slow.Seconds > worst.Seconds {
				worst = slow
			}
		}
	}
	if total == 0 {
		return
	}
	ops := fmt.Sprintf("%d ops are", total)
	if total == 1 {
		ops = "1 op is"
	}
	s.add("slow_ops", rados.HealthWarn,
		fmt.Sprintf("%s slow on %s; the oldest has waited %d s, now for %s", ops, monstate.NameOSDs(ids), worst.Seconds, monstate.Printable(worst.WaitsFor)),
		"`shoal ops` lists them, and `shoal top` shows who loads the cluster")
}
