//go:build linux

package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/shoal-storage/shoal/internal/testcert"
)

// awkwardFiles can be file names as well as keys. Several are another's escaped or cleaned form.
var awkwardFiles = []string{
	"plain", "a b", "a+b", "a%20b", "a%2Bb", "100%", "a%2Fb", "dir/b", "dir/two  spaces/..dots..",
	"日本語/ключ 🐟", "?#&=;,:@$!*'()~<>\"",
}

// awkwardKeys adds those that no file system can hold.
var awkwardKeys = append([]string{"dir//b", "dir/../plain", "dir/./b", "/leading", "../up", "dir/", " padded "}, awkwardFiles...)

// s3Domain is for buckets as host names. Nothing resolves it: see s3Site.transport.
const s3Domain = "s3.test"

// s3Site is a gateway, and a key for it.
type s3Site struct {
	url        *url.URL
	caFile     string // Empty without TLS.
	id, secret string
}

// s3Sites serves one pool with and without TLS.
func (l *testLab) s3Sites(flags ...string) (plain, secure s3Site) {
	l.t.Helper()
	certs := testcert.Folder(l.t)
	key := l.accessKey("create", "clients")
	plain = s3Site{url: l.startGateway(flags...).url, id: key.ID, secret: key.Secret}
	secure = plain
	secure.caFile = filepath.Join(certs, "ca-cert.pem")
	secure.url = l.startGateway(append(flags, "--tls-cert", filepath.Join(certs, "server-cert.pem"), "--tls-key", filepath.Join(certs, "server-key.pem"))...).url
	return plain, secure
}

func (s s3Site) byDomain() s3Site {
	s.url = &url.URL{Scheme: s.url.Scheme, Host: net.JoinHostPort(s3Domain, s.url.Port())}
	return s
}

// transport reaches the gateway on loopback, whatever host a request names.
func (s s3Site) transport(t *testing.T) *http.Transport {
	transport := &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort("127.0.0.1", s.url.Port()))
		},
		DisableCompression: true, ForceAttemptHTTP2: true, ExpectContinueTimeout: patience,
	}
	if s.caFile != "" {
		pem, err := os.ReadFile(s.caFile)
		must(t, err)
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "localhost"}
		transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(pem)
	}
	t.Cleanup(transport.CloseIdleConnections)
	return transport
}

// fetch sends a request as it is, the way that the holder of a presigned URL does.
func (s s3Site) fetch(t *testing.T, method, target string, header http.Header, body []byte) (int, []byte) {
	t.Helper()
	r, err := http.NewRequestWithContext(testContext(t), method, target, bytes.NewReader(body))
	must(t, err)
	if header != nil {
		r.Header = header
	}
	response, err := s.transport(t).RoundTrip(r)
	must(t, err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	must(t, err)
	return response.StatusCode, data
}

func (s s3Site) fetchOK(t *testing.T, method, target string, header http.Header, body []byte) []byte {
	t.Helper()
	status, data := s.fetch(t, method, target, header, body)
	if status != http.StatusOK {
		t.Fatalf("%s %s: status %d: %s", method, target, status, data)
	}
	return data
}

func sameObject(t *testing.T, key string, got io.Reader, want []byte) {
	t.Helper()
	data, err := io.ReadAll(got)
	if err != nil || !bytes.Equal(data, want) {
		t.Fatalf("%q: got %d bytes that are not the %d stored: %v", key, len(data), len(want), err)
	}
}

func sameKeys(t *testing.T, got, want []string) {
	t.Helper()
	if want = slices.Sorted(slices.Values(want)); !slices.Equal(got, want) {
		t.Fatalf("listed %q\nwant %q", got, want)
	}
}

func TestS3GoClients(t *testing.T) {
	if testing.Short() {
		t.Skip("starts processes")
	}
	l := startLab(t)
	plain, secure := l.s3Sites("--domain", s3Domain)
	for _, site := range []s3Site{plain, secure} {
		for name, test := range map[string]func(*testing.T, s3Site, string){
			"aws-keys":      testAWSKeys,
			"aws-hosts":     func(t *testing.T, s s3Site, bucket string) { testAWSKeys(t, s.byDomain(), bucket) },
			"aws-checksums": testAWSChecksums,
			"aws-multipart": testAWSMultipart,
			"minio-keys":    testMinioKeys,
			"minio-uploads": testMinioUploads,
			"refusals":      func(t *testing.T, s s3Site, bucket string) { testFaultyPuts(&testLab{t, l.ctx, l.dir}, s, bucket) },
		} {
			bucket := fmt.Sprintf("%s-%s", name, site.url.Scheme)
			t.Run(strings.ReplaceAll(bucket, "-", "_"), func(t *testing.T) { test(t, site, bucket) })
		}
	}
	plain.url = l.startGateway("--region", "north").url
	t.Run("minio_finds_the_region", func(t *testing.T) { testMinioKeys(t, plain, "north") })
}
