package dashboard

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/librados/embedded"
	"github.com/shoal-storage/shoal/rados"
	"github.com/shoal-storage/shoal/rbd"
)

// patience only keeps a broken test from hanging.
const patience = 2 * time.Minute

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// site is a dashboard that is being served.
type site struct {
	*Server
	t    *testing.T
	addr string
	stop func() error
}

func serve(t *testing.T, client *librados.Client) *site {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	s := &site{Server: New(client, Config{Hosts: []string{"ops.test"}, Step: MaxStep}), t: t, addr: l.Addr().String()}
	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan error)
	go func() { served <- s.Serve(ctx, l) }()
	s.stop = sync.OnceValue(func() error { cancel(); return <-served })
	t.Cleanup(func() { must(t, s.stop()) })
	return s
}

type headers = map[string]string

// request has the token, unless with overrides it.
func (s *site) request(method, path string, with headers) (status int, header http.Header, body string) {
	s.t.Helper()
	req, err := http.NewRequestWithContext(s.t.Context(), method, "http://"+s.addr+path, nil)
	must(s.t, err)
	req.Header.Set("Authorization", "Bearer "+s.token)
	for name, value := range with {
		req.Header.Set(name, value)
	}
	req.Host = with["Host"]
	resp, err := (&http.Client{Timeout: patience}).Do(req)
	must(s.t, err)
	defer resp.Body.Close()
	content, err := io.ReadAll(resp.Body)
	must(s.t, err)
	return resp.StatusCode, resp.Header, string(content)
}

func (s *site) expect(want int, method, path string, with headers) {
	s.t.Helper()
	if status, _, body := s.request(method, path, with); status != want {
		s.t.Errorf("%s %s with %v: got %d, %.100q; want %d", method, path, with, status, body, want)
	}
}

func (s *site) state(query string) (got state, raw string) {
	s.t.Helper()
	_, _, raw = s.request("GET", "/api/state?"+query, nil)
	must(s.t, json.Unmarshal([]byte(raw), &got))
	return got, raw
}

func (s *site) await(what string, done func(state) bool) state {
	s.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
		if got, raw := s.state(""); done(got) {
			return got
		} else if time.Now().After(deadline) {
			s.t.Fatalf("gave up waiting for %s: %s", what, raw)
		}
	}
}

func TestDashboard(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 3*patience)
	defer cancel()
	cluster, err := embedded.Start(ctx, t.TempDir(), embedded.OSDSize(256<<20))
	must(t, err)
	defer cluster.Close()
	admin := cluster.Client()
	must(t, admin.SetSetting(ctx, "slow_ping", "never"))
	pool, err := admin.CreatePool(ctx, "vms", librados.PoolPGs(4))
	must(t, err)
	_, err = admin.CreatePool(ctx, "secret", librados.PoolPGs(1))
	must(t, err)
	const hostile = `"><script>alert(1)<!--`
	must(t, rbd.Create(ctx, pool, hostile, 1<<30))

	t.Run("guards", func(t *testing.T) {
		s := serve(t, admin)
		for _, call := range [][2]string{{"GET", "/api/state"}, {"POST", "/api/speedtest"}, {"DELETE", "/api/speedtest"}, {"GET", "/api/state?token=" + s.token}} {
			for _, wrong := range []string{"", "Bearer ", s.token, "Bearer " + s.token[1:], "Bearer " + s.token + "x"} {
				s.expect(http.StatusUnauthorized, call[0], call[1], headers{"Authorization": wrong})
			}
		}
		for _, foreign := range []headers{
			{"Host": "evil.test"}, {"Host": "localhost.evil.test"}, {"Host": "192.0.2.1"},
			{"Origin": "http://evil.test"}, {"Origin": "null"}, {"Origin": "http://127.0.0.1:1"},
			{"Sec-Fetch-Site": "cross-site"}, {"Sec-Fetch-Site": "same-site"}, {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "iframe"},
		} {
			s.expect(http.StatusForbidden, "GET", "/", foreign)
			s.expect(http.StatusForbidden, "GET", "/api/state", foreign)
			s.expect(http.StatusForbidden, "POST", "/api/speedtest", foreign)
		}
		link := headers{"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
		s.expect(http.StatusForbidden, "GET", "/api/state", link)
		for _, own := range []headers{link, {"Host": "localhost:9"}, {"Host": "[::1]:9"}, {"Host": "OPS.test"}, {"Origin": "http://" + s.addr}} {
			s.expect(http.StatusOK, "GET", "/", own)
		}
		s.expect(http.StatusMethodNotAllowed, "GET", "/api/speedtest", nil)
		s.expect(http.StatusNotFound, "GET", "/..%2fserver.go", nil)
		if s.speedtest.view().State != "" || s.sampler.cluster.read(0).Serial != 0 {
			t.Error("a request that was refused, or that was for a file, has reached the cluster")
		}
	})

	t.Run("files", func(t *testing.T) {
		s := serve(t, admin)
		files, err := fs.ReadDir(page, "page")
		must(t, err)
		for _, f := range files {
			status, header, body := s.request("GET", "/"+f.Name(), headers{"Authorization": ""})
			if status != http.StatusOK || header.Get("Content-Type") == "" || !strings.Contains(header.Get("Content-Security-Policy"), "default-src 'none'") {
				t.Errorf("%s: %d, %v", f.Name(), status, header)
			}
			body = strings.ReplaceAll(body, "http://www.w3.org/2000/svg", "")
			for _, banned := range []string{"://", "innerHTML", s.token} {
				if strings.Contains(body, banned) {
					t.Errorf("%s has %q", f.Name(), banned)
				}
			}
		}
	})

	t.Run("state", func(t *testing.T) {
		s := serve(t, admin)
		got := s.await("every feed", func(got state) bool {
			must(t, pool.Put(ctx, "x", []byte("load")))
			return got.Cluster.Data != nil && got.Slow.Data != nil && got.Events.Data != nil && len(got.History) > 0 &&
				got.Images.Data != nil && len(got.Images.Data.Images) > 0 && got.Load.Data != nil && got.Load.Data.Total.Writes > 0
		})
		if c := got.Cluster.Data; len(c.Status.OSDs) != 3 || len(c.Usage.Pools) != 2 || len(c.Roots) != 1 || len(c.Buckets) != 4 {
			t.Errorf("the cluster is %+v", c)
		}
		if img := got.Images.Data.Images[0]; img.Name != hostile || img.Pool != "vms" || img.Size != 1<<30 {
			t.Errorf("the image is %+v", img)
		}
		if !slices.ContainsFunc(*got.Events.Data, func(e rados.Event) bool { return strings.Contains(e.Message, "vms") }) {
			t.Errorf("the events lack the pool: %v", *got.Events.Data)
		}
		if _, raw := s.state(""); strings.Contains(raw, "<") {
			t.Errorf("the JSON could pass for markup: %s", raw)
		}
		last := got.History[len(got.History)-1].Serial
		next, _ := s.state(fmt.Sprintf("images=%d&history=%d&load=nonsense", got.Images.Serial, last))
		if next.Load.Data == nil || (next.Images.Data != nil) != (next.Images.Serial != got.Images.Serial) || len(next.History) > 0 && next.History[0].Serial != last+1 {
			t.Errorf("asking for changes gives %+v", next)
		}
	})

	t.Run("speed test", func(t *testing.T) {
		s := serve(t, admin)
		pools := func() int {
			list, err := admin.Pools(ctx)
			must(t, err)
			return len(list)
		}
		s.expect(http.StatusOK, "POST", "/api/speedtest", nil)
		s.expect(http.StatusConflict, "POST", "/api/speedtest", nil)
		s.expect(http.StatusOK, "DELETE", "/api/speedtest", nil)
		if got := s.await("the end", func(got state) bool { return got.Speedtest.State != running }); got.Speedtest.State != stopped || pools() != 2 {
			t.Errorf("after Stop: %+v, and %d pools", got.Speedtest, pools())
		}
		s.expect(http.StatusOK, "POST", "/api/speedtest", nil)
		s.await("its pool", func(got state) bool { return got.Speedtest.Copies == 3 })
		if err := s.stop(); err != nil || pools() != 2 {
			t.Errorf("after the dashboard's end: %v, and %d pools", err, pools())
		}
	})

	t.Run("a client's key", func(t *testing.T) {
		config, err := admin.CreateKey(ctx, "viewer", librados.KeyGrants(librados.Grant{Pool: "vms", ReadOnly: true}))
		must(t, err)
		client, err := librados.ConnectConfig(ctx, config)
		must(t, err)
		defer client.Close()
		s := serve(t, client)
		s.expect(http.StatusOK, "POST", "/api/speedtest", nil)
		got := s.await("refusals", func(got state) bool {
			return got.Cluster.Data != nil && got.Images.Data != nil && got.Load.Error != "" && got.Events.Error != "" && got.Speedtest.State == failed
		})
		if !strings.Contains(got.Speedtest.Error, "admin's key") || !strings.Contains(got.Load.Error, "admin's key") {
			t.Errorf("the refusals are %q and %q", got.Speedtest.Error, got.Load.Error)
		}
		if c := got.Images.Data; len(c.Images) != 1 || len(c.Unlisted) != 0 {
			t.Errorf("the images are %+v", c)
		}
	})

	t.Run("outage", func(t *testing.T) {
		s := serve(t, admin)
		s.await("the cluster", func(got state) bool { return got.Cluster.Data != nil && got.Load.Data != nil })
		must(t, errors.Join(cluster.StopMonitor(0), cluster.StopOSD(0), cluster.StopOSD(1), cluster.StopOSD(2)))
		got := s.await("the errors", func(got state) bool { return got.Cluster.Error != "" && got.Load.Error != "" })
		if got.Cluster.Data == nil || got.Cluster.Age < askLimit.Seconds() {
			t.Errorf("the last status does not come with its age: %+v", got.Cluster)
		}
		must(t, cluster.StartMonitor(ctx, 0))
		s.await("the monitor", func(got state) bool { return got.Cluster.Error == "" })
	})
}

func TestSilentConnectionsAreBoundedAndDropped(t *testing.T) {
	t.Parallel()
	s, start := serve(t, nil), time.Now()
	for range maxConnections {
		conn, err := net.Dial("tcp", s.addr)
		must(t, err)
		defer conn.Close()
	}
	if s.expect(http.StatusOK, "GET", "/", nil); time.Since(start) < readTimeout {
		t.Error("a connection beyond the limit was served before another was dropped")
	}
}
