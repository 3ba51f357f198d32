package s3

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/namespaces"
	"github.com/shoal-storage/shoal/internal/testcert"
	"github.com/shoal-storage/shoal/librados"
)

const expectContinue = "Expect: 100-continue"

func TestARefusedBodyIsNotAskedFor(t *testing.T) {
	s := newSite(t)
	s.send("PUT /bkt/key", "old").is(200)
	part := "PUT /bkt/key?partNumber=1&uploadId=" + s.upload("key", nil)
	for _, size := range []int64{10, 1 << 20} {
		for _, line := range []string{"PUT /bkt/key", part, "POST /bkt?delete", "PUT /bkt?acl", "PUT /bkt/key?tagging"} {
			s.as(bob).open(line, size, expectContinue).next().fails(403, "AccessDenied")
		}
		s.open("PUT /absent/key", size, expectContinue).next().fails(404, "NoSuchBucket")
		s.open(part+"0", size, expectContinue).next().fails(404, "NoSuchUpload")
		s.open("PUT /bkt/key", size, expectContinue, "X-Amz-Acl: public-read").next().fails(501, "NotImplemented")
	}
	s.open("PUT /bkt/key", 1<<20, expectContinue, "If-None-Match: *").next().fails(412, "PreconditionFailed")

	for _, data := range []string{"", "new"} {
		w := s.open("PUT /bkt/key", int64(len(data)), expectContinue)
		w.next().is(100)
		w.write(data)
		w.next().is(200).has("ETag: " + etagOf(data))
	}
}

func TestAClientThatSendsAllBeforeItReadsLearnsWhyItWasRefused(t *testing.T) {
	s := newSite(t)
	body := strings.Repeat("x", 32<<20) // More than the sockets hold.
	for _, headers := range [][]string{nil, {expectContinue}} {
		w := s.open("PUT /absent/key", int64(len(body)), headers...)
		w.write(body)
		w.next().fails(404, "NoSuchBucket")
	}
}

func TestHeadersAreBounded(t *testing.T) {
	w := newSite(t).open("GET /bkt", 0, "Accept: "+strings.Repeat("a", maxHeaderBytes+8<<10))
	if line, err := w.replies.ReadString('\n'); !strings.HasPrefix(line, "HTTP/1.1 431 ") {
		t.Errorf("got %q, %v", line, err)
	}
}

func TestLargeDocumentsShareMemory(t *testing.T) {
	s := newSite(t, func(s *setup) { s.limits.wait = 50 * time.Millisecond })
	var holders []*wire
	for range documentMemory / largeDocument {
		w := s.open("POST /bkt?delete", largeDocument, expectContinue)
		w.next().is(100)
		holders = append(holders, w)
	}
	s.open("POST /bkt?delete", largeDocument, expectContinue).next().fails(503, "SlowDown")
	s.send("POST /bkt?delete", "<Delete><Object><Key>a</Key></Object></Delete>").is(200)
	for _, w := range holders {
		w.Close()
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	check(t, s.g.documents.Acquire(ctx, documentMemory))
}

// deadlines notes the deadlines that a handler sets.
type deadlines struct {
	*httptest.ResponseRecorder
	reads, writes int
}

func (d *deadlines) SetReadDeadline(time.Time) error  { d.reads++; return nil }
func (d *deadlines) SetWriteDeadline(time.Time) error { d.writes++; return nil }

func TestEachStepOfATransferGetsItsOwnDeadline(t *testing.T) {
	w := &deadlines{ResponseRecorder: httptest.NewRecorder()}
	x := newExchange(New(Config{}), w, httptest.NewRequest("PUT", "/", strings.NewReader("abc")), "id")
	for range 10 {
		_, _ = x.in.Body.Read(make([]byte, 1))
	}
	_, err := x.Write(make([]byte, 3*writeStep))
	check(t, err)
	// One at the start, one for each byte, one for the end, and none after it.
	if w.reads != 5 || w.writes != 3 {
		t.Errorf("%d deadlines for reading and %d for writing, want 5 and 3", w.reads, w.writes)
	}
}

// With room for one connection, the next is served only once the gateway has got rid of the stalled one.
func TestAStalledClientIsDropped(t *testing.T) {
	patient := newSite(t)
	large := noise(12 << 20)
	patient.send("PUT /bkt/large", large).is(200)
	s := startSite(t, func(s *setup) { s.pool, s.limits.client, s.limits.connections = patient.pool, 500*time.Millisecond, 1 })

	upload := s.open("PUT /bkt/key", 100<<10)
	upload.write("some")
	upload.next().fails(400, "RequestTimeout")

	download := s.open("GET /bkt/large", 0)
	check(t, download.Conn.(*net.TCPConn).SetReadBuffer(64<<10))
	s.open("GET /bkt/key", 0, "Connection: close").next().fails(404, "NoSuchKey")
	if n, _ := io.Copy(io.Discard, download); n >= int64(len(large)) {
		t.Errorf("the stalled download got all %d bytes", n)
	}
}

func TestADownloadThatFailsNeverLooksComplete(t *testing.T) {
	s := newSite(t)
	s.send("PUT /bkt/key", noise(3<<20), "Content-Encoding: gzip").is(200)
	stored, err := s.pool.With(librados.InNamespace(namespaces.Annex(namespaces.Buckets, s.pool.Namespace())))
	check(t, err)
	for name, err := range stored.List(t.Context()) {
		check(t, err)
		if strings.HasPrefix(name, "data.") && strings.HasSuffix(name, ".2") {
			check(t, stored.Remove(t.Context(), name))
		}
	}
	res, err := s.client.Do(s.request("GET /bkt/key", nil))
	check(t, err)
	defer res.Body.Close()
	if n, err := io.Copy(io.Discard, res.Body); res.StatusCode != 200 || err == nil {
		t.Errorf("status %d, %d bytes, and then %v", res.StatusCode, n, err)
	}
	if res := s.do("GET /bkt/key", "Range: bytes=-1").fails(500, "InternalError").has("Content-Encoding:"); strings.Contains(res.body, "data.") {
		t.Errorf("the error names the cluster's objects: %s", res.body)
	}
	s.do("PUT /bkt/copy", "X-Amz-Copy-Source: bkt/key").fails(500, "InternalError")
	s.do("HEAD /bkt/copy").is(404)
}

func TestLongWorkKeepsTheClientWaiting(t *testing.T) {
	g := New(Config{})
	g.limits.heartbeat = time.Millisecond
	outcome := make(chan error)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		x := newExchange(g, w, r, "id")
		if err := x.keepWaiting(func() error { return <-outcome }); err != nil {
			x.fail(err)
		} else if err := x.reply(newDocument("Done")); err != nil {
			t.Error(err)
		}
	}))
	defer server.Close()
	for _, failure := range []error{nil, errors.New("late")} {
		res, err := server.Client().Get(server.URL)
		check(t, err)
		start := make([]byte, len(xmlDeclaration)+3)
		_, err = io.ReadFull(res.Body, start)
		outcome <- failure
		check(t, err)
		rest, err := io.ReadAll(res.Body)
		res.Body.Close()
		want := `<Done xmlns="` + xmlNamespace + `"></Done>`
		if failure != nil {
			want = ""
		}
		if string(start) != xmlDeclaration+"   " || strings.TrimSpace(string(rest)) != want || (err == nil) != (failure == nil) {
			t.Errorf("work that gave %v: %q, %q, %v", failure, start, rest, err)
		}
	}

	s := newSite(t, func(s *setup) { s.limits.heartbeat = 100 * time.Microsecond })
	data := noise(1 << 20)
	s.send("PUT /bkt/key", data).is(200)
	s.do("PUT /bkt/copy", "X-Amz-Copy-Source: bkt/key").is(200).says("ETag", etagOf(data))
	s.send("POST /bkt/key?uploadId="+s.upload("key", nil, "part"), partList("part")).is(200).says("Key", "key")
}

func TestAnUnavailableClusterGives503(t *testing.T) {
	patient := newSite(t)
	patient.send("PUT /bkt/key", "old").is(200)
	patient.as(unreachable).do("GET /bkt/key").fails(503, "ServiceUnavailable")
	s := startSite(t, func(s *setup) { s.pool, s.catalog.Patience = patient.pool, 100*time.Millisecond })
	check(t, shared.cluster.StopOSD(0))
	defer func() {
		check(t, shared.cluster.StartOSD(t.Context(), 0))
		patient.do("GET /bkt/key").holds("old")
	}()
	for _, line := range []string{"GET /", "GET /bkt", "GET /bkt/key", "PUT /bkt/other", "POST /bkt?delete"} {
		s.do(line).fails(503, "ServiceUnavailable")
	}
}

func TestAFullClusterSaysSo(t *testing.T) {
	for cause, want := range map[error]code{librados.ErrNoSpace: insufficientStorage, librados.ErrOverQuota: quotaExceeded} {
		if e := explain(&librados.OpError{Op: "put", Err: cause}); e.Code != want.name || e.Status != want.status {
			t.Errorf("%v gives %v", cause, e)
		}
	}
}

func TestServeDrains(t *testing.T) {
	s := newSite(t)
	running := s.open("PUT /bkt/key", 4, expectContinue)
	running.next().is(100)
	idle := s.open("GET /bkt", 0)
	idle.next().is(200)
	s.stop()
	if _, err := idle.replies.ReadByte(); !errors.Is(err, io.EOF) {
		t.Errorf("an idle connection gave %v", err)
	}
	select {
	case err := <-s.served:
		t.Fatalf("Serve returned %v with a request running", err)
	default:
	}
	running.write("data")
	running.next().is(200)
	check(t, <-s.served)

	hasty := startSite(t, func(h *setup) { h.pool, h.limits.drain = s.pool, time.Millisecond })
	stalled := hasty.open("PUT /bkt/key", 100<<10, expectContinue)
	stalled.next().is(100)
	hasty.stop()
	check(t, <-hasty.served)
	startSite(t, func(o *setup) { o.pool = s.pool }).do("GET /bkt/key").holds("data")
}

func TestServeReportsAFailedListener(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	l.Close()
	if err := New(Config{}).Serve(t.Context(), l, nil); !errors.Is(err, net.ErrClosed) {
		t.Errorf("got %v", err)
	}
}

func TestTLS(t *testing.T) {
	dir := testcert.Folder(t)
	cert, err := tls.LoadX509KeyPair(filepath.Join(dir, "server-cert.pem"), filepath.Join(dir, "server-key.pem"))
	check(t, err)
	ca, err := os.ReadFile(filepath.Join(dir, "ca-cert.pem"))
	check(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	s := startSite(t, func(s *setup) { s.tls = &tls.Config{Certificates: []tls.Certificate{cert}} })
	s.client.Transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true}
	s.do("PUT /bkt").is(200)
	s.send("POST /bkt/key?uploadId="+s.upload("key", nil, "data"), partList("data")).says("Location", "https://"+s.addr+"/bkt/key")
	s.do("GET /bkt/key").holds("data")
}
