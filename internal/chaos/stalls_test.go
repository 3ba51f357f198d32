//go:build linux

package chaos

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"testing"
	"text/tabwriter"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

const (
	stallOSDs = 3
	stallPGs  = 32
	stallRate = 200 // Writes a second.
)

// A stall is one row of the benchmark.
type stall struct {
	name, what string
	target     time.Duration
	percentile int
	// Writes count if they begin within this span of the fault's onset. With no
	// lower bound, so do those that the onset finds in flight.
	from, to time.Duration
	harm     func(d *daemon, over <-chan struct{})
}

var stalls = []stall{
	{"healthy", "longest write, no fault", 0, 100, 0, 5 * time.Second, func(*daemon, <-chan struct{}) {}},
	{"sigterm", "longest write, one OSD stopped with SIGTERM", 250 * time.Millisecond, 100, 0, 5 * time.Second,
		func(d *daemon, _ <-chan struct{}) { d.end(syscall.SIGTERM) }},
	{"kill", "longest write, one OSD killed", 600 * time.Millisecond, 100, 0, 5 * time.Second,
		func(d *daemon, _ <-chan struct{}) { d.end(syscall.SIGKILL) }},
	{"freeze", "longest write, one OSD frozen", 2500 * time.Millisecond, 100, 0, 8 * time.Second,
		func(d *daemon, _ <-chan struct{}) { d.signal(syscall.SIGSTOP) }},
	{"limp", "p99 from 10 s on, one OSD frozen 200 ms of every 250", 25 * time.Millisecond, 99, 10 * time.Second, 25 * time.Second, limp},
}

func limp(d *daemon, over <-chan struct{}) {
	for {
		freeze(d, 200*time.Millisecond)
		select {
		case <-over:
			return
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// BenchmarkStalls does each harm to each OSD in turn, always in a new cluster,
// and prints the figures beside their targets. Run it with -benchtime 1x.
func BenchmarkStalls(b *testing.B) {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	rows := []string{"Measure\tWorst\tTarget\t\tEach run"}
	for _, s := range stalls {
		var runs []time.Duration
		for victim := range stallOSDs {
			b.Run(fmt.Sprintf("%s/osd.%d", s.name, victim), func(b *testing.B) {
				figure := s.measure(b, victim)
				b.ReportMetric(float64(figure), "ns/op")
				runs = append(runs, figure.Round(100*time.Microsecond))
			})
		}
		if len(runs) == 0 {
			continue
		}
		worst, verdict := slices.Max(runs), "\t"
		switch {
		case s.target == 0:
		case worst <= s.target:
			verdict = s.target.String() + "\tmet"
		default:
			verdict = s.target.String() + "\tMISSED"
		}
		rows = append(rows, fmt.Sprintf("%s\t%v\t%s\t%v", s.what, worst, verdict, runs))
	}
	fmt.Printf("\n%d cores; %d monitors, %d OSDs, 3 copies, %d PGs, ack=quorum; %d writes of 4 KiB a second\n\n",
		runtime.NumCPU(), monCount, stallOSDs, stallPGs, stallRate)
	for _, row := range rows {
		fmt.Fprintln(table, row)
	}
	must(b, table.Flush())
}

// measure starts writes on a schedule, whether or not earlier ones have ended.
// Writers that waited for their last write would sample a stall only once each.
func (s stall) measure(b *testing.B, victim int) time.Duration {
	const warmUp = 3 * time.Second
	ctx, cancel := context.WithTimeout(b.Context(), s.to+2*patience)
	defer cancel()
	c := newCluster(b, clusterSpec{osds: stallOSDs})
	c.start()
	pool, err := createPool(ctx, c.connect(), stallOSDs, librados.PoolPGs(stallPGs), librados.PoolAck(rados.AckQuorum))
	must(b, err)

	began := time.Now()
	onset, over := began.Add(warmUp), make(chan struct{})
	var harming sync.WaitGroup
	harming.Go(func() {
		time.Sleep(time.Until(onset))
		s.harm(c.osds[victim], over)
	})

	var mu sync.Mutex
	var took []time.Duration
	var writes errgroup.Group
	data := make([]byte, 4<<10)
	for i := range int((warmUp + s.to) * stallRate / time.Second) {
		time.Sleep(time.Until(began.Add(time.Duration(i) * time.Second / stallRate)))
		start := time.Now()
		writes.Go(func() error {
			err := pool.Put(ctx, fmt.Sprint(i), data)
			end := time.Now()
			if start.Sub(onset) >= s.from || s.from == 0 && end.After(onset) {
				mu.Lock()
				defer mu.Unlock()
				took = append(took, end.Sub(start))
			}
			return err
		})
	}
	err = writes.Wait()
	close(over)
	harming.Wait()
	must(b, err)
	slices.Sort(took)
	return took[(len(took)*s.percentile+99)/100-1]
}
