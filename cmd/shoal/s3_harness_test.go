//go:build linux

package main

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/shoal-storage/shoal/internal/namespaces"
	"github.com/shoal-storage/shoal/librados"
)

type accessKey struct {
	ID     string `json:"access_key"`
	Secret string `json:"secret_key"`
}

// accessKey runs "s3 key create" or "s3 key rotate".
func (l *testLab) accessKey(verb, name string) (k accessKey) {
	l.t.Helper()
	must(l.t, json.Unmarshal([]byte(l.run("s3", "key", verb, name, "--json")), &k))
	return k
}

// gatewayProcess is a running "shoal s3 serve".
type gatewayProcess struct {
	l   *testLab
	cmd *exec.Cmd
	url *url.URL
	tls *tls.Config // For its clients.
}

// startGateway serves the pool "p".
func (l *testLab) startGateway(flags ...string) *gatewayProcess {
	l.t.Helper()
	g := &gatewayProcess{l: l, cmd: l.command(append([]string{"s3", "serve", "p", "--listen", "127.0.0.1:0"}, flags...)...)}
	stdout, err := g.cmd.StdoutPipe()
	must(l.t, err)
	l.t.Cleanup(func() { // After the process has ended.
		if stderr := g.stderr(); l.t.Failed() || crash.MatchString(stderr) {
			l.t.Errorf("the gateway at %v said:\n%s", g.url, stderr)
		}
	})
	l.start(g.cmd)
	line, err := bufio.NewReader(stdout).ReadString('\n')
	must(l.t, err)
	g.url, err = url.Parse(strings.TrimSpace(line))
	must(l.t, err)
	if !loopbackURL.MatchString(g.url.String()) { // A client without an endpoint would turn to Amazon.
		l.t.Fatalf("the gateway printed %q, which is no URL on loopback", line)
	}
	return g
}

var loopbackURL = regexp.MustCompile(`^https?://127\.0\.0\.1:[0-9]+$`)

// stderr is for a gateway that has ended.
func (g *gatewayProcess) stderr() string { return g.cmd.Stderr.(*bytes.Buffer).String() }

func (g *gatewayProcess) stop() {
	g.l.t.Helper()
	must(g.l.t, g.cmd.Process.Signal(syscall.SIGTERM))
	g.l.exits(g.cmd, 0, "")
}

// as returns a client that repeats no request. With the zero key it signs none.
func (g *gatewayProcess) as(k accessKey) minio.Core {
	g.l.t.Helper()
	transport := &http.Transport{TLSClientConfig: g.tls}
	g.l.t.Cleanup(transport.CloseIdleConnections)
	c, err := minio.NewCore(g.url.Host, &minio.Options{
		Creds: credentials.NewStaticV4(k.ID, k.Secret, ""), Secure: g.url.Scheme == "https", Region: "us-east-1",
		Transport: transport, MaxRetries: 1, BucketLookup: minio.BucketLookupPath,
	})
	must(g.l.t, err)
	return *c
}

// testBucket is the bucket of the helpers below.
const testBucket = "things"

func (l *testLab) putS3(c minio.Core, key string, data []byte) error {
	_, err := c.PutObject(l.ctx, testBucket, key, bytes.NewReader(data), int64(len(data)), "", "", minio.PutObjectOptions{})
	return err
}

func (l *testLab) getS3(c minio.Core, key string) ([]byte, error) {
	body, _, _, err := c.GetObject(l.ctx, testBucket, key, minio.GetObjectOptions{})
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return io.ReadAll(body)
}

func (l *testLab) holdsS3(c minio.Core, key string, want []byte) {
	l.t.Helper()
	if got, err := l.getS3(c, key); err != nil || !bytes.Equal(got, want) {
		l.t.Fatalf("get %s: got %d bytes and %v, want %d other bytes", key, len(got), err, len(want))
	}
}

// listS3 gives the size of each object.
func (l *testLab) listS3(c minio.Core) map[string]int64 {
	l.t.Helper()
	sizes := map[string]int64{}
	for o := range c.ListObjectsIter(l.ctx, testBucket, minio.ListObjectsOptions{Recursive: true}) {
		must(l.t, o.Err)
		sizes[o.Key] = o.Size
	}
	return sizes
}

// holdPut starts a put, and returns once the pool has some of its data. finish sends the rest.
func (l *testLab) holdPut(c minio.Core, key string, data []byte) (finish func() error) {
	l.t.Helper()
	_, pool := l.connect("p")
	before := l.bucketObjects(pool, "data.")
	r, w := io.Pipe()
	l.t.Cleanup(func() { w.Close() })
	done := make(chan error, 1)
	go func() {
		_, err := c.PutObject(l.ctx, testBucket, key, r, int64(len(data)), "", "", minio.PutObjectOptions{})
		r.Close()
		done <- err
	}()
	_, err := w.Write(data[:len(data)-1])
	must(l.t, err)
	eventually(l.t, "the first data of a put", func() bool {
		for name := range l.bucketObjects(pool, "data.") {
			if !before[name] {
				return true
			}
		}
		return false
	})
	return func() error {
		_, _ = w.Write(data[len(data)-1:]) // The put tells what went wrong.
		w.Close()
		return <-done
	}
}

// bucketObjects lists what the gateways keep in a pool.
func (l *testLab) bucketObjects(pool *librados.Pool, prefix string) map[string]bool {
	l.t.Helper()
	pool, err := pool.With(librados.InNamespace(namespaces.Buckets))
	must(l.t, err)
	names := map[string]bool{}
	for name, err := range pool.List(l.ctx, librados.Prefix(prefix)) {
		must(l.t, err)
		names[name] = true
	}
	return names
}

func wantS3Error(t *testing.T, err error, code string) {
	t.Helper()
	if minio.ToErrorResponse(err).Code != code {
		t.Errorf("got %v, want %s", err, code)
	}
}
