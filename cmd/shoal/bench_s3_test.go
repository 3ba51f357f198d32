//go:build linux

package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/shoal-storage/shoal/internal/bench"
)

// benchBucket is a bucket of one test's own, behind the gateway that all tests of bench share.
type benchBucket struct {
	*benchLab
	core       minio.Core
	bucket     string
	endpoint   string
	id, secret string
}

const (
	benchFolder = "é +%/"
	benchRoot   = benchFolder + bench.Namespace + "/"
)

// bystanders look like a run's objects, and are not. Each is also an unfinished upload.
var bystanders = []string{"shoal-bench/abcdefghijkl.0.1", benchFolder + "abcdefghijkl.0.1", benchRoot + "notes", benchRoot + "signals/mine"}

func TestHeavyBenchOnS3(t *testing.T) {
	if testing.Short() {
		t.Skip("starts processes")
	}
	t.Parallel()
	lab := startLab(t, "--mons", "1")
	var key struct {
		ID     string `json:"access_key"`
		Secret string `json:"secret_key"`
	}
	must(t, json.Unmarshal([]byte(lab.run("s3", "key", "create", "bench", "--json")), &key))
	server := lab.command("s3", "serve", "p", "--listen", "127.0.0.1:0")
	stdout, err := server.StdoutPipe()
	must(t, err)
	lab.start(server)
	line, err := bufio.NewReader(stdout).ReadString('\n')
	must(t, err)
	endpoint, err := url.Parse(strings.TrimSpace(line))
	must(t, err)
	core, err := minio.NewCore(endpoint.Host, &minio.Options{Creds: credentials.NewStaticV4(key.ID, key.Secret, ""), Region: "us-east-1"})
	must(t, err)

	in := func(t *testing.T, name string) *benchBucket {
		l := &benchLab{testLab: &testLab{t, testContext(t), lab.dir}, name: "s3://" + name + "/" + benchFolder, tmp: t.TempDir()}
		must(t, core.MakeBucket(l.ctx, name, minio.MakeBucketOptions{}))
		for _, key := range bystanders {
			_, err := core.PutObject(l.ctx, name, key, strings.NewReader("x"), 1, "", "", minio.PutObjectOptions{})
			must(t, err)
			_, err = core.NewMultipartUpload(l.ctx, name, key, minio.PutObjectOptions{})
			must(t, err)
		}
		return &benchBucket{l, *core, name, "http://" + endpoint.Host, key.ID, key.Secret}
	}
	finishLoss, finishTeam := startS3Loss(in(t, "loss")), startS3Team(in(t, "team")) // They mostly wait.
	for name, run := range map[string]func(*benchBucket){
		"loads": testS3Loads, "clean": testS3Clean, "faults": testS3Faults, "refusals": testS3Refusals,
	} {
		t.Run(name, func(t *testing.T) {
			b := in(t, name)
			run(b)
			b.isClean()
		})
	}
	finishTeam()
	finishLoss()
}

// launch runs bench with the key as its only setting: no conf, and no home of the user's.
func (b *benchBucket) launch(line string) *exec.Cmd {
	cmd := b.command(append(b.args(line), "--endpoint", b.endpoint)...)
	cmd.Env = []string{"HOME=" + b.tmp, "SHOAL_CONF=" + b.path("none"), "GORACE=atexit_sleep_ms=0", "AWS_ACCESS_KEY_ID=" + b.id, "AWS_SECRET_ACCESS_KEY=" + b.secret}
	cmd.Stdout = new(bytes.Buffer)
	b.start(cmd)
	return cmd
}

func (b *benchBucket) measure(line string) *bench.Report {
	b.t.Helper()
	return b.report(b.launch(line+" --json"), 0, "")
}

// contents lists the objects and the unfinished uploads, in order.
func (b *benchBucket) contents() (objects, uploads []string) {
	b.t.Helper()
	for o := range b.core.ListObjectsIter(b.ctx, b.bucket, minio.ListObjectsOptions{Recursive: true}) {
		must(b.t, o.Err)
		objects = append(objects, o.Key)
	}
	for u := range b.core.ListIncompleteUploads(b.ctx, b.bucket, "", true) {
		must(b.t, u.Err)
		uploads = append(uploads, u.Key)
	}
	return objects, uploads
}

func (b *benchBucket) isClean() {
	b.t.Helper()
	if objects, uploads := b.contents(); !slices.Equal(objects, bystanders) || !slices.Equal(uploads, bystanders) {
		b.t.Errorf("the bucket has the objects %q and the uploads %q", objects, uploads)
	}
}

func (b *benchBucket) awaitObject(suffix string) {
	b.t.Helper()
	eventually(b.t, "a run's object", func() bool {
		objects, _ := b.contents()
		return slices.ContainsFunc(objects, func(key string) bool { return strings.HasSuffix(key, suffix) })
	})
}

func testS3Loads(b *benchBucket) {
	for line, ops := range map[string]int64{
		"write --objects 20 --duration 1h --size 1-64k":                      20,
		"delete --objects 20 --duration 1h":                                  20,
		"read --objects 2 --concurrency 2 --size 1100k --duration 20ms":      0,
		"mixed --objects 8 --concurrency 4 --duration 100ms --mix " + anyMix: 0,
		"abort --objects 3 --size 1M --duration 1h":                          3,
	} {
		if r := b.measure(line); r.Ops == 0 || ops > 0 && r.Ops != ops || r.Endpoint != b.endpoint || r.Pool != b.name {
			b.t.Errorf("%s: %+v", line, r)
		}
		b.isClean()
	}
	r := b.measure("multipart --objects 1 --size 6M --part-size 5M --keep --save @run.json --html @run.html")
	info, err := b.core.StatObject(b.ctx, b.bucket, benchRoot+string(r.Run)+".0.0", minio.StatObjectOptions{})
	if must(b.t, err); info.Size != 6<<20 || !strings.HasSuffix(info.ETag, "-2") || r.Ops != 1 {
		b.t.Errorf("%+v made %+v", r, info)
	}
	if files := b.read("run.json") + b.read("run.html"); strings.Contains(files, b.secret) || !strings.Contains(files, "in parts of 5") {
		b.t.Errorf("the reports are:\n%s", files)
	}
	b.exits(b.launch("clean"), 0, "removed 1 object and 0 unfinished uploads")
}

const anyMix = "get=1,stat=1,put=1,delete=1,list=1"

func testS3Clean(b *benchBucket) {
	running := b.launch("stat --objects 2 --concurrency 1 --duration 1h --json")
	b.awaitObject(".0.0")
	_, err := b.core.NewMultipartUpload(b.ctx, b.bucket, benchRoot+"abcdefghijkl.0.1", minio.PutObjectOptions{})
	must(b.t, err)
	clean := b.launch("clean")
	b.exits(clean, 0, "is still going")
	b.exits(clean, 0, "removed 0 objects and 1 unfinished upload")
	must(b.t, running.Process.Signal(os.Interrupt))
	if r := b.report(running, 1, "interrupted"); r.Errors > 0 {
		b.t.Errorf("%+v", r)
	}
}

// testS3Faults has a proxy spoil the first get, which finds a connection that has been used.
func testS3Faults(b *benchBucket) {
	gateway, err := url.Parse(b.endpoint)
	must(b.t, err)
	proxy := httputil.NewSingleHostReverseProxy(gateway)
	for message, fault := range map[string]func(http.ResponseWriter){
		"503":               func(w http.ResponseWriter) { w.WriteHeader(http.StatusServiceUnavailable) },
		"without an answer": func(http.ResponseWriter) { panic(http.ErrAbortHandler) },
		"mismatch": func(w http.ResponseWriter) {
			w.Header().Set("Last-Modified", "Mon, 02 Jan 2006 15:04:05 GMT")
			_, _ = w.Write(make([]byte, 100))
		},
	} {
		var gets atomic.Int64
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, ".0.0") && gets.Add(1) == 1 {
				fault(w)
			} else {
				proxy.ServeHTTP(w, r)
			}
		}))
		b.endpoint = server.URL
		r := b.report(b.launch("read --objects 1 --size 100 --concurrency 1 --duration 1ms --json"), 1, "1 of the ops")
		if r.Errors != 1 || !strings.Contains(r.ByOp[0].Messages[0], message) {
			b.t.Errorf("want %q: %+v", message, r)
		}
		server.Close()
	}
}

func testS3Refusals(b *benchBucket) {
	stranger := *b
	stranger.secret = "wrong"
	b.exits(stranger.launch("write"), 1, "403 SignatureDoesNotMatch")
	b.name = "s3://absent"
	b.exits(b.launch("write"), 1, "Make the bucket")
}

func startS3Team(b *benchBucket) (finish func()) {
	helper := b.launch("join --json --lost-after 2m")
	coordinator := b.launch("write --generators 2 --objects 10 --concurrency 2 --duration 1h --lost-after 2m --json --csv @ops.zst")
	return func() {
		all, own := b.report(coordinator, 0, "has joined"), b.report(helper, 0, "")
		if all.Ops != 20 || own.Ops != 10 || own.Run != all.Run || len(b.loggedOps("ops.zst")) != 20 {
			b.t.Errorf("a helper has %+v of %+v", own, all)
		}
		b.isClean()
	}
}

// startS3Loss kills a helper, which leaves its object and its signals to the coordinator.
func startS3Loss(b *benchBucket) (finish func()) {
	helper := b.launch("join --lost-after 2m")
	coordinator := b.launch("stat --generators 2 --objects 1 --concurrency 1 --duration 1h --lost-after 3s")
	b.awaitObject(".1.0")
	must(b.t, helper.Process.Kill())
	must(b.t, coordinator.Process.Signal(os.Interrupt))
	return func() {
		b.exits(coordinator, 1, "is lost")
		b.isClean()
	}
}
