//go:build linux

package main

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/minio/minio-go/v7"

	"github.com/shoal-storage/shoal/internal/testcert"
)

// ends runs a command, and checks its status and a part of its stderr.
func (l *testLab) ends(status int, message string, args ...string) {
	l.t.Helper()
	cmd := l.command(args...)
	must(l.t, cmd.Start())
	l.exits(cmd, status, message)
}

func (l *testLab) prints(pattern string, args ...string) {
	l.t.Helper()
	if out := l.run(args...); !regexp.MustCompile(pattern).MatchString(out) {
		l.t.Errorf("%q does not print %s:\n%s", args, pattern, out)
	}
}

func TestS3KeysAndGateways(t *testing.T) {
	variation(t)
	t.Parallel()
	l := newLab(t)
	l.run("lab", "up", l.dir, "--osd-size", "256M")
	l.run("config", "set", "slow_ping", "never")
	ann := l.accessKey("create", "ann") // There is no pool yet.
	l.prints(`^AWS_ACCESS_KEY_ID=\w{20}\nAWS_SECRET_ACCESS_KEY=\w{40}\n$`, "s3", "key", "create", "spare")
	l.ends(1, "shoal s3 key rotate ann", "s3", "key", "create", "ann")
	l.ends(1, "shoal pool create", "s3", "serve", "p", "--listen", "0")
	l.run("pool", "create", "p")
	l.run("pool", "create", "q", "--pgs", "1")
	l.run("wait")

	dir, certs := t.TempDir(), testcert.Folder(t)
	app, edge := filepath.Join(dir, "app"), filepath.Join(dir, "edge")
	l.run("key", "create", "app", "--pool", "p", "--out", app)
	l.run("key", "create", "edge", "--pool", "p", "--s3-gateway", "--out", edge)
	l.prints(`edge +client +p, and the S3 keys`, "key", "ls")
	l.ends(1, "the key app may not read S3 keys", "s3", "serve", "p", "--listen", "0", "--conf", app)
	l.ends(1, `the key edge does not open pool "q"`, "s3", "serve", "q", "--listen", "0", "--conf", edge)
	l.ends(1, "an admin's key", "s3", "key", "create", "more", "--conf", edge)
	cert := filepath.Join(certs, "server-cert.pem")
	l.ends(1, "does not match", "s3", "serve", "p", "--listen", "0", "--tls-cert", cert, "--tls-key", filepath.Join(certs, "client-key.pem"))

	certText, err := os.ReadFile(cert)
	must(t, err)
	must(t, os.WriteFile(cert, append([]byte("\ufeff"), certText...), 0o600)) // As Notepad saves it.
	plain := l.startGateway("--domain", "s3.test", "--region", "us-east-1")
	secure := l.startGateway("--conf", edge, "--tls-cert", cert, "--tls-key", filepath.Join(certs, "server-key.pem"))
	ca, err := os.ReadFile(filepath.Join(certs, "ca-cert.pem"))
	must(t, err)
	secure.tls = &tls.Config{RootCAs: x509.NewCertPool()}
	if secure.tls.RootCAs.AppendCertsFromPEM(ca); plain.url.Scheme != "http" || secure.url.Scheme != "https" {
		t.Fatalf("the URLs are %v and %v", plain.url, secure.url)
	}
	l.ends(1, "another port", "s3", "serve", "p", "--listen", plain.url.Host)
	both := []*gatewayProcess{plain, secure}

	// Each gateway shows at once what the other has done.
	must(t, plain.as(ann).MakeBucket(l.ctx, testBucket, minio.MakeBucketOptions{}))
	clients := []minio.Core{plain.as(ann), secure.as(ann)}
	for i := range 12 {
		writer, reader := clients[i%2], clients[1-i%2]
		data := content(fmt.Sprint(i), []int{10, 100_000, 1_500_000}[i%3])
		must(t, l.putS3(writer, "k", data))
		l.holdsS3(reader, "k", data)
		if sizes := l.listS3(reader); len(sizes) != 1 || sizes["k"] != int64(len(data)) {
			t.Fatalf("after a put of %d bytes the list is %v", len(data), sizes)
		}
		if i%4 == 3 {
			must(t, reader.RemoveObject(l.ctx, testBucket, "k", minio.RemoveObjectOptions{}))
			if sizes := l.listS3(writer); len(sizes) != 0 {
				t.Fatalf("after a delete the list is %v", sizes)
			}
		}
	}
	text := []byte("text")
	must(t, l.putS3(clients[0], "k", text))

	// may checks what a key can do at both gateways. "" stands for success.
	may := func(k accessKey, read, write string) {
		t.Helper()
		for _, g := range both {
			_, err := l.getS3(g.as(k), "k")
			for code, err := range map[*string]error{&read: err, &write: l.putS3(g.as(k), "k", text)} {
				if (err == nil) != (*code == "") || minio.ToErrorResponse(err).Code != *code {
					t.Errorf("at %v: got %v, want %q", g.url, err, *code)
				}
			}
		}
	}
	const denied, bucket = "AccessDenied", "p/" + testBucket
	bob := l.accessKey("create", "bob")
	may(bob, denied, denied)
	l.run("s3", "bucket", "share", bucket, "bob")
	may(bob, "", "")
	l.run("s3", "bucket", "share", bucket, bob.ID, "--read-only", "--conf", edge)
	may(bob, "", denied)
	l.prints(`things +ann .* no +bob: read\n`, "s3", "bucket", "ls", "p")
	l.prints(`things +`+ann.ID+` +\d`, "s3", "bucket", "ls", "p", "--conf", app)
	l.run("s3", "bucket", "unshare", bucket, "bob")
	may(bob, denied, denied)
	l.run("s3", "bucket", "public", bucket, "on")
	may(accessKey{}, "", denied)
	if got := byHost(l, plain, testBucket+".s3.test", "/k"); got != "text" {
		t.Errorf("the bucket's own host gives %q", got)
	}
	l.run("s3", "bucket", "public", bucket, "off")
	may(accessKey{}, denied, denied)
	l.ends(1, `did you mean "bob"`, "s3", "bucket", "share", bucket, "bobb")
	l.ends(1, "no S3 key", "s3", "bucket", "unshare", bucket, "nobody")
	l.ends(1, "ann owns it", "s3", "bucket", "unshare", bucket, "ann")
	l.ends(1, "shoal s3 bucket ls p", "s3", "bucket", "public", "p/none", "on")
	l.prints(`^p/things\n:`, "__complete", "s3", "bucket", "share", "p/th")
	l.prints(`^bob\n:`, "__complete", "s3", "bucket", "share", bucket, "b")
	l.ends(0, "1 S3 bucket (things)", "ls", "p")
	l.ends(1, "with 1 S3 bucket (things)", "pool", "rm", "p")

	old := ann
	ann = l.accessKey("rotate", "ann")
	may(ann, "", "")
	may(old, "SignatureDoesNotMatch", "SignatureDoesNotMatch")
	l.run("s3", "key", "rm", "ann")
	may(ann, "InvalidAccessKeyId", "InvalidAccessKeyId")
	l.ends(1, "no such key", "s3", "key", "rm", "ann")
	l.prints(`things +`+ann.ID+` \(removed\)`, "s3", "bucket", "ls", "p")
	may(l.accessKey("create", "ann"), denied, denied)
	l.run("s3", "bucket", "chown", bucket, "bob")
	may(bob, "", "")

	// Keys work without the monitors, and outlive them.
	l.signal(syscall.SIGSTOP, monitors...)
	may(bob, "", "")
	l.signal(syscall.SIGKILL, monitors...)
	for _, mon := range monitors {
		eventually(t, "the end of "+mon, func() bool { return !running(l.pid(mon)) })
		l.run("lab", "start", l.dir, mon)
	}
	l.run("wait")
	l.run("s3", "bucket", "share", bucket, "spare")
	spare := l.accessKey("rotate", "spare")
	eventually(t, "the new secret at both gateways", func() bool { // The new leader may not have met them.
		return l.putS3(plain.as(spare), "k", text) == nil && l.putS3(secure.as(spare), "k", text) == nil
	})

	// A gateway that is told to stop takes no more requests, and finishes those that it has.
	last := content("last", 3<<20)
	finish := l.holdPut(plain.as(bob), "last", last)
	must(t, plain.cmd.Process.Signal(syscall.SIGTERM))
	eventually(t, "the listener to close", func() bool {
		conn, err := new(net.Dialer).DialContext(l.ctx, "tcp", plain.url.Host)
		return err != nil || conn.Close() != nil
	})
	must(t, finish())
	l.exits(plain.cmd, 0, "")
	l.holdsS3(secure.as(bob), "last", last)
	l.run("key", "revoke", "edge")
	l.exits(secure.cmd, 1, "the key edge was revoked")
	orphan := l.startGateway()
	l.run("pool", "rm", "p", "--yes")
	l.exits(orphan.cmd, 1, "the pool has been removed")

	said := plain.stderr() + secure.stderr() + l.run("audit") + l.run("log") + l.run("status", "--json") + l.run("s3", "key", "ls", "--json")
	for _, daemon := range append(monitors[:3:3], osds...) {
		said += l.log(daemon)
	}
	for _, k := range []accessKey{old, ann, bob, spare} {
		if !strings.Contains(said, k.ID) || strings.Contains(said, k.Secret) {
			t.Errorf("the logs lack the id %s, or have its secret", k.ID)
		}
	}
}

// byHost gets a path without a key, from a gateway under another name.
func byHost(l *testLab, g *gatewayProcess, host, path string) string {
	req, err := http.NewRequestWithContext(l.ctx, http.MethodGet, g.url.String()+path, nil)
	must(l.t, err)
	req.Host, req.Close = host, true
	resp, err := new(http.Transport).RoundTrip(req)
	must(l.t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	must(l.t, err)
	return string(body)
}
