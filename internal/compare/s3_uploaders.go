//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	loadgen "github.com/shoal-storage/shoal/internal/bench"
	"github.com/shoal-storage/shoal/internal/sleep"
	"github.com/shoal-storage/shoal/internal/units"
	"github.com/shoal-storage/shoal/librados"
)

// crowd is many clients that each start an upload, send one part and abort, over and over.
type crowd struct {
	uploaders int64
	part      int64
}

const (
	gatewayBudget = gib
	// returnLimit is "at once" as the monitors can show it: an OSD reports its space every second.
	returnLimit = 3 * time.Second
)

func (c crowd) check() check {
	return check{name: fmt.Sprintf("s3-uploaders-%dm", c.part/mib), run: func(b *bench, ctx context.Context, found func(finding)) error {
		return b.checkCrowd(ctx, c, found)
	}}
}

func (b *bench) checkCrowd(ctx context.Context, c crowd, found func(finding)) error {
	c.uploaders = max(2, c.uploaders/b.shrink)
	// Little more than the parts in flight, so space that returned late would fail the uploads.
	osdSize := c.uploaders*c.part*4/3 + gib
	return b.withGateway(ctx, osdSize, func(l *lab, g *gateway) error {
		client, err := l.connect(ctx)
		if err != nil {
			return err
		}
		defer client.Close()
		if err := sleep.ForCause(ctx, 2*time.Second); err != nil { // Until the OSDs have reported the bucket.
			return err
		}
		space := spaceWatch{client: client}
		if space.before, err = space.used(ctx); err != nil {
			return err
		}
		var (
			out    string
			failed error
			ended  = make(chan struct{})
		)
		go func() {
			defer close(ended)
			out, failed = g.bench(ctx, "abort", fmt.Sprint("--size=", c.part), fmt.Sprint("--concurrency=", c.uploaders), "--duration", b.shrunk(b.uploadTime).String())
		}()
		err = space.follow(ctx, ended)
		<-ended
		report, unread := loadgen.ReadReport(strings.NewReader(out))
		if err != nil || unread != nil || report.Stop == loadgen.StopInterrupted || failed != nil && report.Errors == 0 {
			return cmp.Or(failed, err, unread)
		}
		if failed != nil {
			say(failed.Error())
		}
		// Half a part, so that a single one that stays is seen.
		returned, err := space.awaitReturn(ctx, c.part*copies/2)
		if err != nil {
			return err
		}
		peak, err := peakOf(g.pid)
		if err != nil {
			return fmt.Errorf("the gateway: %w", err)
		}
		for _, f := range c.judge(report, peak, returned) {
			found(f)
		}
		return nil
	})
}

func (c crowd) judge(r *loadgen.Report, peakMiB float64, space spaceReturn) []finding {
	who := fmt.Sprintf("%d S3 uploaders of %s parts", c.uploaders, sizeText(c.part))
	const budget = gatewayBudget / mib
	return []finding{
		{
			fmt.Sprintf("%s, for %.0f s", who, r.Seconds),
			fmt.Sprintf("%d errors, %s uploads, %s MiB/s; mean %.2f s, p95 %.2f s", r.Errors, whole(float64(r.Ops)), whole(r.BytesPerSecond/mib), r.Latency.Mean/1000, r.Latency.P95/1000),
			"no errors", r.Errors == 0 && r.Ops > 0,
		},
		{
			who + ": the gateway's peak memory", fmt.Sprintf("%.0f%%: %s MiB", 100*peakMiB/budget, whole(peakMiB)),
			fmt.Sprintf("under %s MiB", whole(budget)), peakMiB < budget,
		},
		{
			who + ": the OSDs' space after the last abort",
			fmt.Sprintf("%s in use after %.1f s, from a peak of %s", units.Format(space.left), space.after.Seconds(), units.Format(space.peak)),
			fmt.Sprintf("under half a part within %.0f s", returnLimit.Seconds()), space.met(),
		},
	}
}

// spaceWatch follows what the OSDs' devices have in use, beyond what they had before.
type spaceWatch struct {
	client       *librados.Client
	before, peak int64
}

func (w *spaceWatch) used(ctx context.Context) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	usage, err := w.client.Usage(ctx)
	if err != nil {
		return 0, err
	}
	return max(0, usage.Used-w.before), nil
}

// follow notes the peak, until ended is closed.
func (w *spaceWatch) follow(ctx context.Context, ended <-chan struct{}) error {
	for {
		select {
		case <-ended:
			return nil
		case <-time.After(500 * time.Millisecond):
		}
		used, err := w.used(ctx)
		if err != nil {
			return err
		}
		w.peak = max(w.peak, used)
	}
}

type spaceReturn struct {
	peak, left, slack int64
	after             time.Duration
}

// met also wants the parts to have shown in the figure, or its being low would prove nothing.
func (s spaceReturn) met() bool {
	return s.peak >= s.slack && s.left < s.slack && s.after <= returnLimit
}

func (w *spaceWatch) awaitReturn(ctx context.Context, slack int64) (s spaceReturn, err error) {
	const giveUp = 30 * time.Second
	s = spaceReturn{peak: w.peak, slack: slack}
	start := time.Now()
	err = await(ctx, "the space to return", 50*time.Millisecond, func() (done bool, err error) {
		s.left, err = w.used(ctx)
		s.after = time.Since(start)
		return s.left < slack || s.after > giveUp, err
	})
	return s, err
}
