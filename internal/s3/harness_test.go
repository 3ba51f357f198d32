package s3

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/md5"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/minio/minio-go/v7/pkg/s3utils"
	"github.com/minio/minio-go/v7/pkg/signer"

	"github.com/shoal-storage/shoal/internal/s3/catalog"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/librados/embedded"
)

// The tests share one cluster, and run one at a time, since some stop its OSD.
var shared struct {
	once    sync.Once
	dir     string
	cluster *embedded.Cluster
	pool    *librados.Pool
	err     error
	sites   atomic.Int32
}

func TestMain(m *testing.M) {
	status := m.Run()
	if shared.cluster != nil {
		if err := shared.cluster.Close(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			status = 1
		}
	}
	_ = os.RemoveAll(shared.dir)
	os.Exit(status)
}

func startCluster() (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if shared.dir, err = os.MkdirTemp("", "shoal-s3-"); err != nil {
		return err
	}
	if shared.cluster, err = embedded.Start(ctx, shared.dir, embedded.OSDs(1), embedded.OSDSize(256<<20)); err != nil {
		return err
	}
	shared.pool, err = shared.cluster.Client().CreatePool(ctx, "s3", librados.PoolSize(1), librados.PoolPGs(4))
	return err
}

// The access key IDs. Looking up the last one fails.
const alice, bob, carol, anonymous, unreachable = "ALICE", "BOB", "CAROL", "", "UNREACHABLE"

type testKeys struct{}

func (testKeys) Lookup(_ context.Context, id string) (librados.AccessKey, error) {
	switch id {
	case alice, bob, carol:
		return librados.AccessKey{ID: id, Secret: "secret of " + id}, nil
	case unreachable:
		return librados.AccessKey{}, errors.New("no quorum")
	}
	return librados.AccessKey{}, fs.ErrNotExist
}

// site is a gateway on loopback, over a namespace of its own, and a client of it.
type site struct {
	t      *testing.T
	g      *Gateway
	addr   string
	client *http.Client
	stop   context.CancelFunc
	served chan error
	setup

	// What the next requests are signed with.
	caller, host, region string
}

type setup struct {
	pool    *librados.Pool
	catalog catalog.Options
	config  Config
	limits  limits
	tls     *tls.Config
}

// newSite has alice's bucket "bkt", and signs as alice.
func newSite(t *testing.T, changes ...func(*setup)) *site {
	t.Helper()
	s := startSite(t, changes...)
	s.do("PUT /bkt").is(200)
	return s
}

func startSite(t *testing.T, changes ...func(*setup)) *site {
	t.Helper()
	shared.once.Do(func() { shared.err = startCluster() })
	check(t, shared.err)
	s := &site{t: t, caller: alice, served: make(chan error, 1), setup: setup{limits: defaultLimits}}
	for _, change := range changes {
		change(&s.setup)
	}
	var err error
	if s.pool == nil {
		s.pool, err = shared.pool.With(librados.InNamespace(fmt.Sprint("site", shared.sites.Add(1))))
		check(t, err)
	}
	s.config.Catalog, err = catalog.Open(s.pool, s.catalog)
	check(t, err)
	s.config.Keys = testKeys{}
	s.g = New(s.config)
	s.g.limits, s.region = s.limits, s.g.region
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	s.addr = l.Addr().String()
	s.client = &http.Client{Transport: &http.Transport{DisableCompression: true}}
	ctx, stop := context.WithCancel(t.Context())
	s.stop = stop
	go func() {
		s.served <- s.g.Serve(ctx, l, s.tls)
		close(s.served)
	}()
	t.Cleanup(func() {
		s.client.CloseIdleConnections()
		stop()
		if err := <-s.served; err != nil {
			t.Error(err)
		}
		s.config.Catalog.Close()
	})
	return s
}

func (s *site) as(caller string) *site {
	other := *s
	other.caller = caller
	return &other
}

// in is for a subtest.
func (s *site) in(t *testing.T) *site {
	other := *s
	other.t = t
	return &other
}

// request signs a line such as "PUT /bkt/key?acl", with headers such as "Range: bytes=0-1".
func (s *site) request(line string, body []byte, headers ...string) *http.Request {
	s.t.Helper()
	method, target, _ := strings.Cut(line, " ")
	scheme := "http://"
	if s.tls != nil {
		scheme = "https://"
	}
	r, err := http.NewRequestWithContext(s.t.Context(), method, scheme+s.addr+target, bytes.NewReader(body))
	check(s.t, err)
	r.Host = cmp.Or(s.host, s.addr)
	for _, h := range headers {
		name, value, _ := strings.Cut(h, ":")
		r.Header.Add(name, strings.TrimSpace(value))
	}
	if s.caller == anonymous {
		return r
	}
	if r.Header.Get("X-Amz-Content-Sha256") == "" {
		r.Header.Set("X-Amz-Content-Sha256", fmt.Sprintf("%x", sha256.Sum256(body)))
	}
	return signer.SignV4(*r, s.caller, "secret of "+s.caller, "", s.region)
}

func (s *site) do(line string, headers ...string) *response {
	s.t.Helper()
	return s.send(line, "", headers...)
}

func (s *site) send(line, body string, headers ...string) *response {
	s.t.Helper()
	return s.roundTrip(s.request(line, []byte(body), headers...))
}

func (s *site) roundTrip(r *http.Request) *response {
	s.t.Helper()
	res, err := s.client.Do(r)
	check(s.t, err)
	defer res.Body.Close()
	return s.collect(r, res)
}

func (s *site) collect(r *http.Request, res *http.Response) *response {
	s.t.Helper()
	body, err := io.ReadAll(res.Body)
	check(s.t, err)
	return &response{s.t, fmt.Sprintf("%s %.200s", r.Method, r.URL.RequestURI()), res.StatusCode, res.Header, string(body)}
}

// wire is a connection on which a test sends a request piece by piece.
type wire struct {
	net.Conn
	s       *site
	request *http.Request
	replies *bufio.Reader
}

// open sends the head of a request whose body, of that length, is not signed.
func (s *site) open(line string, length int64, headers ...string) *wire {
	s.t.Helper()
	r := s.request(line, nil, append(headers, "X-Amz-Content-Sha256: UNSIGNED-PAYLOAD")...)
	conn, err := net.Dial("tcp", s.addr)
	check(s.t, err)
	s.t.Cleanup(func() { conn.Close() })
	check(s.t, conn.SetDeadline(time.Now().Add(time.Minute)))
	w := &wire{conn, s, r, bufio.NewReader(conn)}
	var head strings.Builder
	fmt.Fprintf(&head, "%s %s HTTP/1.1\r\nHost: %s\r\n", r.Method, r.URL.RequestURI(), r.Host)
	if length >= 0 {
		fmt.Fprintf(&head, "Content-Length: %d\r\n", length)
	}
	check(s.t, r.Header.Write(&head))
	w.write(head.String() + "\r\n")
	return w
}

func (w *wire) write(text string) {
	w.s.t.Helper()
	_, err := io.WriteString(w.Conn, text)
	check(w.s.t, err)
}

// next returns the next response, which may be "100 Continue".
func (w *wire) next() *response {
	w.s.t.Helper()
	res, err := http.ReadResponse(w.replies, w.request)
	check(w.s.t, err)
	defer res.Body.Close()
	return w.s.collect(w.request, res)
}

type response struct {
	t      *testing.T
	to     string
	status int
	header http.Header
	body   string
}

func (r *response) is(status int) *response {
	r.t.Helper()
	if r.status != status {
		r.t.Fatalf("%s: status %d, want %d: %.500s", r.to, r.status, status, r.body)
	}
	return r
}

func (r *response) fails(status int, code string) *response {
	r.t.Helper()
	if r.is(status); strings.HasPrefix(r.to, "HEAD") {
		return r
	}
	return r.says("Code", code).says("RequestId", r.header.Get("X-Amz-Request-Id"))
}

// has takes headers such as "Content-Length: 5". One without a value must be absent.
func (r *response) has(headers ...string) *response {
	r.t.Helper()
	for _, h := range headers {
		name, value, _ := strings.Cut(h, ":")
		if got := r.header.Get(name); got != strings.TrimSpace(value) {
			r.t.Errorf("%s: got %s: %s, want %s", r.to, name, got, h)
		}
	}
	return r
}

func (r *response) holds(body string) *response {
	r.t.Helper()
	if r.status/100 != 2 || r.body != body {
		r.t.Errorf("%s: status %d with %d bytes %.300q, want %d bytes %.100q", r.to, r.status, len(r.body), r.body, len(body), body)
	}
	return r
}

// all gives the text of every element at a path below the root, such as "Contents/Key".
func (r *response) all(path string) (texts []string) {
	r.t.Helper()
	var stack []string
	var text string
	for decoder := xml.NewDecoder(strings.NewReader(r.body)); ; {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return texts
		} else if err != nil {
			r.t.Fatalf("%s: %v in %.500q", r.to, err, r.body)
		}
		switch token := token.(type) {
		case xml.StartElement:
			stack, text = append(stack, token.Name.Local), ""
		case xml.CharData:
			text += string(token)
		case xml.EndElement:
			if strings.Join(stack[1:], "/") == path {
				texts = append(texts, text)
			}
			stack = stack[:len(stack)-1]
		}
	}
}

func (r *response) one(path string) string {
	r.t.Helper()
	return strings.Join(r.all(path), ",")
}

func (r *response) says(path string, want ...string) *response {
	r.t.Helper()
	if got := r.all(path); !slices.Equal(got, want) {
		r.t.Errorf("%s: %s is %q, want %q in %.500s", r.to, path, got, want, r.body)
	}
	return r
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// noise is the same for the same size.
func noise(size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size), byte(size >> 8)}).Read(data)
	return string(data)
}

func etagOf(data string) string {
	sum := md5.Sum([]byte(data))
	return quote(hex.EncodeToString(sum[:]))
}

func pathOf(key string) string { return "/bkt/" + s3utils.EncodePath(key) }

func escaped(value string) string { return strings.ReplaceAll(url.QueryEscape(value), "+", "%20") }
