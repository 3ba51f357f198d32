package librados_test

import (
	"fmt"
	"io/fs"
	"slices"
	"testing"

	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/librados/embedded"
	"github.com/shoal-storage/shoal/rados"
)

func TestScrubAndPGs(t *testing.T) {
	e := newEnv(t)
	for i := range 20 {
		e.put(fmt.Sprint(i), "12345")
	}
	done := 0
	report, err := e.client.Scrub(e.ctx, e.pool.Name(), librados.OnScrubProgress(func(r *rados.ScrubReport) { done = r.Done }))
	e.ok(err)
	if report.Objects != 20 || report.Bytes != 100 || report.Repaired+report.Damaged != 0 || done != 8 {
		t.Errorf("after progress to %d PGs: %+v", done, report)
	}
	e.ok(e.client.WaitSettled(e.ctx))
	pgs, err := e.client.PGs(e.ctx, e.pool.Name())
	e.ok(err)
	for _, id := range []string{pgs[7].ID, e.pool.Name() + ".7"} {
		pg, err := e.client.PG(e.ctx, id)
		e.ok(err)
		if pg.ID != pgs[7].ID || len(pg.OSDs) != 3 || pg.LastScrub.Round != 1 || pg.LastScrub.Finished.Year() < 2000 {
			t.Errorf("PG %s is %+v", id, pg)
		}
	}
	e.fails(errOf(e.client.PG(e.ctx, e.pool.Name()+".8")), fs.ErrInvalid, "there is no PG")
	e.fails(errOf(e.client.PG(e.ctx, "7")), fs.ErrInvalid, "such as 1.2f")
	e.fails(errOf(e.client.Scrub(e.ctx, "nowhere")), librados.ErrNoPool, "nowhere")
	e.fails(e.client.SetSetting(e.ctx, "scrub_limt", "1M"), fs.ErrInvalid, `"scrub_limit"`)
}

func TestOutAndLost(t *testing.T) {
	e := envOn(t, ownCluster(t, embedded.OSDs(4)))
	e.put("kept", "data")
	e.ok(errOf(e.client.MarkOut(e.ctx, []rados.OSDID{3})))
	e.ok(e.client.WaitSettled(e.ctx))
	pgs, err := e.client.PGs(e.ctx, e.pool.Name())
	e.ok(err)
	if slices.ContainsFunc(pgs, func(pg rados.PGStatus) bool { return slices.Contains(pg.OSDs, 3) }) {
		t.Fatalf("osd.3 is out, and the PGs are %+v", pgs)
	}
	e.ok(errOf(e.client.MarkIn(e.ctx, []rados.OSDID{3})))

	single := *e
	single.pool, err = e.client.CreatePool(e.ctx, "single", librados.PoolSize(1), librados.PoolPGs(1))
	e.ok(err)
	single.put("gone", "data")
	e.ok(errOf(e.client.Scrub(e.ctx, "single")))
	e.ok(e.client.WaitSettled(e.ctx))
	pg, err := e.client.PG(e.ctx, "single.0")
	e.ok(err)
	e.fails(errOf(e.client.PreviewLost(e.ctx, pg.Primary)), rados.Guard, "is up")
	e.ok(e.cluster.StopOSD(pg.Primary))
	var loss *rados.Loss
	e.eventually("the OSD is down", func() bool { loss, err = e.client.PreviewLost(e.ctx, pg.Primary); return err == nil })
	if len(loss.Writes) != 0 || len(loss.Objects) != 1 || loss.Objects[0].Objects != 1 || loss.Objects[0].ID != pg.ID {
		t.Fatalf("the preview is %+v", loss)
	}
	e.fails(e.client.MarkLost(e.ctx, &rados.Loss{OSD: loss.OSD, UpFrom: loss.UpFrom}), rados.Guard, "more than the preview")
	e.ok(e.client.MarkLost(e.ctx, loss))
	e.ok(e.client.WaitSettled(e.ctx))
	e.holds("kept", []byte("data"))

	// Its old copy must not come back with it.
	e.ok(e.cluster.StartOSD(e.ctx, loss.OSD))
	single.put("new", "data")
	e.ok(errOf(e.client.MarkIn(e.ctx, []rados.OSDID{loss.OSD})))
	e.ok(e.client.WaitSettled(e.ctx))
	single.holds("new", []byte("data"))
	e.fails(errOf(single.pool.Stat(e.ctx, "gone")), fs.ErrNotExist)
}
