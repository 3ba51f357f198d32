//go:build linux

package chaos

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/conf"
	"github.com/shoal-storage/shoal/librados"
)

// sharing is a cluster whose clients count what they get done.
type sharing struct {
	*cluster
	b       *testing.B
	admin   *librados.Client
	metrics string // The URL of osd.0's.
}

func newSharing(b *testing.B) *sharing {
	c := newCluster(b, clusterSpec{osds: 3})
	free, err := net.Listen("tcp", "127.0.0.1:0")
	must(b, err)
	settings, err := conf.LoadOSD(c.osds[0].Dir(c.layout))
	must(b, err)
	settings.MetricsPort = &free.Addr().(*net.TCPAddr).Port
	must(b, settings.Write(c.osds[0].Dir(c.layout)))
	must(b, free.Close())
	c.start()
	s := &sharing{c, b, c.connect(), "http://" + free.Addr().String() + "/metrics"}
	ctx := b.Context()
	must(b, s.admin.SetSetting(ctx, "slow_ping", "never"))
	for len(clustermap.Of(s.admin).OSDs) < len(c.osds) {
		time.Sleep(10 * time.Millisecond)
	}
	must(b, s.admin.WaitSettled(ctx))
	_, err = s.admin.CreatePool(ctx, poolName, librados.PoolPGs(32))
	must(b, err)
	must(b, s.admin.WaitSettled(ctx))
	return s
}

// open connects with a new key.
func (s *sharing) open(key string) *librados.Pool {
	ctx := s.b.Context()
	config, err := s.admin.CreateKey(ctx, key, librados.KeyGrants(librados.Grant{Pool: poolName}))
	must(s.b, err)
	client, err := librados.ConnectConfig(ctx, config)
	must(s.b, err)
	s.b.Cleanup(func() { client.Close() })
	pool, err := client.Pool(ctx, poolName)
	must(s.b, err)
	return pool
}

// stream is some ops that are repeated until stop.
type stream struct {
	done atomic.Int64
	stop func()
}

func (s *sharing) repeat(depth int, op func(ctx context.Context, n int) error) *stream {
	var wg sync.WaitGroup
	var stopped atomic.Bool
	var next atomic.Int64
	st := &stream{stop: func() { stopped.Store(true); wg.Wait() }}
	for range depth {
		wg.Go(func() {
			for !stopped.Load() {
				if err := op(context.Background(), int(next.Add(1))); err != nil {
					s.b.Error(err)
					return
				}
				st.done.Add(1)
			}
		})
	}
	s.b.Cleanup(st.stop)
	return st
}

// rates gives each stream's ops a second, after a moment to settle.
func rates(span time.Duration, streams ...*stream) []float64 {
	time.Sleep(time.Second)
	rates, start := make([]float64, len(streams)), time.Now()
	for i, st := range streams {
		rates[i] = -float64(st.done.Load())
	}
	time.Sleep(span)
	for i, st := range streams {
		rates[i] = (rates[i] + float64(st.done.Load())) / time.Since(start).Seconds()
	}
	return rates
}

func puts(p *librados.Pool, prefix string, objects, size int) func(context.Context, int) error {
	data := make([]byte, size)
	return func(ctx context.Context, n int) error { return p.Put(ctx, prefix+strconv.Itoa(n%objects), data) }
}

func gets(p *librados.Pool, prefix string, objects int) func(context.Context, int) error {
	return func(ctx context.Context, n int) error {
		_, err := p.Get(ctx, prefix+strconv.Itoa(n%objects))
		return err
	}
}

// BenchmarkSharing prints the figures of docs/load.md. Run it with -benchtime 1x.
func BenchmarkSharing(b *testing.B) {
	b.Run("greedy", benchmarkGreedy)
	b.Run("shallow", benchmarkShallow)
	b.Run("cpu", benchmarkAccounting)
}

func benchmarkGreedy(b *testing.B) {
	s, ctx := newSharing(b), b.Context()
	pool := s.open("greedy")
	for i := range 10 {
		put := puts(s.open(fmt.Sprint("quiet", i)), fmt.Sprint("quiet", i, "-"), 16, 4096)
		s.repeat(1, func(ctx context.Context, n int) error {
			time.Sleep(100 * time.Millisecond)
			return put(ctx, n)
		})
	}
	time.Sleep(3 * time.Second)
	start, greedy := time.Now(), s.repeat(256, puts(pool, "greedy", 2048, 4096))
	for named := false; !named; time.Sleep(50 * time.Millisecond) {
		top, err := s.admin.Top(ctx)
		must(b, err)
		named = len(top.Clients) > 0 && top.Clients[0].Key == "greedy"
	}
	fmt.Printf("top names the greedy client after %.2f s (target: under 5)\n", time.Since(start).Seconds())
	fmt.Printf("uncapped, it writes %.0f/s\n", rates(3*time.Second, greedy)[0])

	must(b, s.admin.SetKey(ctx, "greedy", "max_iops", "500"))
	fmt.Printf("its rate over a cap of 500 IOPS: %.3f (target: 0.9 to 1.1)\n", rates(5*time.Second, greedy)[0]/500)
	greedy.stop()
	greedy = s.repeat(256, puts(pool, "greedy", 1, 4096))
	fmt.Printf("the same, all on one object: %.3f\n", rates(5*time.Second, greedy)[0]/500)
	greedy.stop()

	const size, bandwidth = 256 << 10, 8 << 20
	must(b, s.admin.SetKey(ctx, "greedy", "max_iops", "unlimited"))
	must(b, s.admin.SetKey(ctx, "greedy", "max_bandwidth", strconv.Itoa(bandwidth)))
	greedy = s.repeat(32, puts(pool, "large", 64, size))
	fmt.Printf("256 KiB writes over a cap of 8 MiB/s: %.3f\n", rates(5*time.Second, greedy)[0]*size/bandwidth)
	greedy.stop()
	greedy = s.repeat(32, gets(pool, "large", 64))
	fmt.Printf("256 KiB reads over that cap: %.3f\n", rates(5*time.Second, greedy)[0]*size/bandwidth)
	greedy.stop()
}

func benchmarkShallow(b *testing.B) {
	const span = 3 * time.Second
	s := newSharing(b)
	shallow, write := s.open("shallow"), puts(s.open("deep"), "deep", 2048, 4096)
	for _, work := range []struct {
		name string
		op   func(context.Context, int) error
	}{
		{"writes", puts(shallow, "shallow", 64, 4096)},
		{"writes to one object", puts(shallow, "shallow", 1, 4096)},
		{"reads", gets(shallow, "shallow", 64)},
	} {
		one := s.repeat(1, work.op)
		idle := rates(span, one)[0]
		deep := s.repeat(256, write)
		both := rates(span, one, deep)
		one.stop()
		alone := rates(span, deep)[0]
		deep.stop()
		fmt.Printf("%s, one at a time, beside 256 in flight: %.2f of %.0f/s (target: at least 0.2); the deep writer keeps %.2f of %.0f/s\n",
			work.name, both[0]/idle, idle, both[1]/alone, alone)
	}
}

// accounting matches the functions and files that count, share, cap and report.
const accounting = `internal/(meter|metrics|control)|prometheus|net/http\.|[hH]andshake|osd/(account|bank|bucket|caps|fair|metrics\w*|slow)\.go|pg/waiting\.go|\)\.Pace$`

var focused = regexp.MustCompile(`accounting for \S+, ([\d.]+)% of (\S+) total`)

// benchmarkAccounting profiles an OSD under small writes, while it is sampled every
// second and scraped every five: without a cap, and with one that is too high to be reached.
func benchmarkAccounting(b *testing.B) {
	b.Setenv("SHOAL_PPROF", "127.0.0.1:0")
	s := newSharing(b)
	url, err := os.ReadFile(filepath.Join(s.osds[0].Dir(s.layout), "pprof.url"))
	must(b, err)
	s.repeat(64, puts(s.open("writer"), "o", 2048, 4096))
	s.repeat(1, func(ctx context.Context, n int) error {
		time.Sleep(time.Second)
		if _, err := s.admin.Top(ctx); err != nil || n%5 != 0 {
			return err
		}
		return scrape(ctx, s.metrics)
	})
	for _, limit := range []string{"unlimited", "1000000"} {
		must(b, s.admin.SetKey(b.Context(), "writer", "max_iops", limit))
		pprof := exec.CommandContext(b.Context(), "go", "tool", "pprof", "-top", "-cum", "-nodefraction=0", "-nodecount=100000",
			"-focus", accounting, "-ignore", "runtime/pprof|http/pprof", strings.TrimSpace(string(url))+"/profile?seconds=10")
		pprof.Env = append(os.Environ(), "PPROF_TMPDIR="+b.TempDir())
		out, err := pprof.CombinedOutput()
		share := focused.FindSubmatch(out)
		if err != nil || share == nil {
			b.Fatalf("pprof: %v: %s", err, out)
		}
		if testing.Verbose() {
			fmt.Printf("%s", out)
		}
		fmt.Printf("accounting, fairness and metrics, with max_iops %s: %s%% of %s of an OSD's CPU (target: under 5%%)\n", limit, share[1], share[2])
	}
}

func scrape(ctx context.Context, url string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	reply, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", url, reply.Status)
	}
	_, err = io.Copy(io.Discard, reply.Body)
	return err
}
