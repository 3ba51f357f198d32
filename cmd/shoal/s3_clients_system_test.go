//go:build system && linux

package main

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// s3Tool runs one of Debian's clients with nothing of this machine's settings.
type s3Tool struct {
	t    *testing.T
	home string
	env  []string
	argv []string
}

func (s s3Site) tool(t *testing.T, program string, flags ...string) *s3Tool {
	home := t.TempDir()
	return &s3Tool{t, home, []string{
		"PATH=/usr/bin:/bin", "HOME=" + home, "LC_ALL=C.UTF-8", "AWS_EC2_METADATA_DISABLED=true",
		"AWS_ACCESS_KEY_ID=" + s.id, "AWS_SECRET_ACCESS_KEY=" + s.secret, "AWS_DEFAULT_REGION=us-east-1",
	}, append([]string{filepath.Join("/usr/bin", program)}, flags...)}
}

// run returns stdout. Tools retry and carry on after errors, so a complaint fails the test too.
func (c *s3Tool) run(args ...string) string {
	c.t.Helper()
	cmd := exec.CommandContext(testContext(c.t), c.argv[0], slices.Concat(c.argv[1:], args)...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Env, cmd.Stderr = c.home, c.env, &stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	out, err := cmd.Output()
	complaints := strings.ToLower(stderr.String())
	if err != nil || strings.Contains(complaints, "error") || strings.Contains(complaints, "warning") || strings.Contains(complaints, "retry") {
		c.t.Fatalf("%q: %v\n%s%s", cmd.Args, err, out, &stderr)
	}
	return string(out)
}

func (c *s3Tool) write(name string, data []byte) {
	c.t.Helper()
	path := filepath.Join(c.home, name)
	must(c.t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(c.t, os.WriteFile(path, data, 0o600))
}

type fileTree map[string][]byte

// bigFile is above the size at which the AWS CLI and s3cmd upload in parts.
const bigFile = "big/a b+c%.bin"

// makeTree fills the folder "in".
func (c *s3Tool) makeTree() fileTree {
	tree := fileTree{"empty": nil, bigFile: content(c.t.Name(), 16<<20+5)}
	for i, name := range awkwardFiles {
		tree[name] = content(name, 1+i*i*1000)
	}
	for name, data := range tree {
		c.write("in/"+name, data)
	}
	return tree
}

// changeTree gives a second sync something to replace and something to delete.
func (c *s3Tool) changeTree(tree fileTree) {
	tree["a+b"] = []byte("changed")
	c.write("in/a+b", tree["a+b"])
	delete(tree, "a b")
	must(c.t, os.Remove(filepath.Join(c.home, "in/a b")))
}

func (c *s3Tool) checkTree(folder string, want fileTree) {
	c.t.Helper()
	root := os.DirFS(filepath.Join(c.home, folder))
	var names []string
	must(c.t, fs.WalkDir(root, ".", func(name string, e fs.DirEntry, err error) error {
		if err != nil || e.IsDir() {
			return err
		}
		names = append(names, name)
		data, err := fs.ReadFile(root, name)
		sameObject(c.t, name, bytes.NewReader(data), want[name])
		return err
	}))
	slices.Sort(names)
	sameKeys(c.t, names, slices.Collect(maps.Keys(want)))
}

// checkStored reads a bucket with another client, since a tool's own round trip would not show
// that its keys were mangled on the way in and back on the way out.
func (s s3Site) checkStored(t *testing.T, bucket string, want fileTree) {
	t.Helper()
	b := awsBucket{s.awsClient(t), t, testContext(t), &bucket}
	sameKeys(t, b.keys(), slices.Collect(maps.Keys(want)))
	for key, data := range want {
		if etag := *b.check(key, data).ETag; key == bigFile && !strings.Contains(etag, "-") {
			t.Errorf("%q was not uploaded in parts", key)
		}
	}
}

func (s s3Site) checkURL(t *testing.T, target string, want []byte) {
	t.Helper()
	sameObject(t, target, bytes.NewReader(s.fetchOK(t, http.MethodGet, strings.TrimSpace(target), nil, nil)), want)
}

func TestSystemS3Tools(t *testing.T) {
	l := startLab(t)
	plain, secure := l.s3Sites()
	for name, test := range map[string]func(*testing.T, s3Site, s3Site){
		"awscli": testAWSCLI, "boto3": testBoto3, "rclone": testRclone, "s3cmd": testS3cmd, "restic": testRestic,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, plain, secure)
		})
	}
}

func testAWSCLI(t *testing.T, s, secure s3Site) {
	aws := s.tool(t, "aws", "--endpoint-url", s.url.String())
	tree := aws.makeTree()
	aws.run("s3", "mb", "s3://awscli")
	aws.run("s3", "sync", "in", "s3://awscli")
	s.checkStored(t, "awscli", tree)
	aws.changeTree(tree)
	aws.run("s3", "sync", "--delete", "in", "s3://awscli")
	s.checkStored(t, "awscli", tree)

	aws.argv = []string{aws.argv[0], "--endpoint-url", secure.url.String(), "--ca-bundle", secure.caFile}
	s.awsBucket(t, "awscli-copy")
	aws.run("s3", "cp", "--recursive", "s3://awscli", "s3://awscli-copy")
	aws.run("s3", "sync", "s3://awscli-copy", "out")
	aws.checkTree("out", tree)
	const key = "x//../y +%é"
	aws.run("s3api", "put-object", "--bucket", "awscli", "--key", key, "--body", "in/dir/b", "--checksum-algorithm", "CRC32C")
	secure.checkURL(t, aws.run("s3", "presign", "s3://awscli/"+key), tree["dir/b"])
	var keys []string
	must(t, json.Unmarshal([]byte(aws.run("s3api", "list-objects", "--bucket", "awscli", "--page-size", "3", "--query", "Contents[].Key")), &keys))
	sameKeys(t, keys, append(slices.Collect(maps.Keys(tree)), key))
	aws.run("s3", "rb", "--force", "s3://awscli")
}

func testBoto3(t *testing.T, plain, secure s3Site) {
	script, err := filepath.Abs("testdata/s3_boto3.py")
	must(t, err)
	for _, s := range []s3Site{plain, secure} {
		python := s.tool(t, "python3", script)
		python.run(append([]string{s.url.String(), s.caFile, "boto3-" + s.url.Scheme}, awkwardKeys...)...)
	}
}

func testRclone(t *testing.T, s, _ s3Site) {
	rclone := s.tool(t, "rclone", "--retries", "1", "--low-level-retries", "1")
	rclone.write(".config/rclone/rclone.conf", []byte("[shoal]\ntype = s3\nprovider = Other\nacl = bucket-owner-full-control\nendpoint = "+s.url.String()+
		"\naccess_key_id = "+s.id+"\nsecret_access_key = "+s.secret+"\n"))
	tree := rclone.makeTree()
	// By default only files above 200 MiB go in parts.
	rclone.run("sync", "--s3-upload-cutoff", "10M", "in", "shoal:rclone")
	s.checkStored(t, "rclone", tree)
	rclone.changeTree(tree)
	rclone.run("sync", "in", "shoal:rclone")
	// It sets a time by copying the object onto itself.
	rclone.run("touch", "--timestamp", "2020-01-02T03:04:05", "shoal:rclone/a+b")
	if out := rclone.run("lsl", "shoal:rclone/a+b"); !strings.Contains(out, "2020-01-02 03:04:05") {
		t.Errorf("after touch: %s", out)
	}
	s.checkStored(t, "rclone", tree)
	rclone.run("check", "in", "shoal:rclone")
	rclone.run("copy", "shoal:rclone", "shoal:rclone-copy")
	rclone.run("check", "--download", "in", "shoal:rclone-copy")
	rclone.run("sync", "shoal:rclone-copy", "out")
	rclone.checkTree("out", tree)
	s.checkURL(t, rclone.run("link", "--expire", "1h", "shoal:rclone/100%"), tree["100%"])
	rclone.run("mkdir", "--s3-bucket-acl", "public-read", "shoal:public")
	rclone.run("copy", "in/100%", "shoal:public")
	s.checkURL(t, s.url.String()+"/public/100%25", tree["100%"])
	rclone.run("purge", "shoal:rclone-copy")
	if out := rclone.run("lsf", "shoal:"); !strings.Contains(out, "rclone/") || strings.Contains(out, "rclone-copy") {
		t.Errorf("buckets after purge: %s", out)
	}
}

func testS3cmd(t *testing.T, s, _ s3Site) {
	s3cmd := s.tool(t, "s3cmd")
	s3cmd.write(".s3cfg", []byte("[default]\nhost_base = "+s.url.Host+"\nhost_bucket = "+s.url.Host+
		"\nuse_https = False\naccess_key = "+s.id+"\nsecret_key = "+s.secret+"\n"))
	tree := s3cmd.makeTree()
	s3cmd.run("mb", "s3://s3cmd")
	if out := s3cmd.run("ls"); !strings.Contains(out, "s3://s3cmd\n") {
		t.Errorf("buckets: %s", out)
	}
	s3cmd.run("sync", "in/", "s3://s3cmd/")
	s.checkStored(t, "s3cmd", tree)
	s3cmd.changeTree(tree)
	s3cmd.run("sync", "--delete-removed", "in/", "s3://s3cmd/")
	s.checkStored(t, "s3cmd", tree)
	s3cmd.run("mb", "s3://s3cmd-copy")
	s3cmd.run("cp", "--recursive", "s3://s3cmd/", "s3://s3cmd-copy/")
	s3cmd.run("sync", "s3://s3cmd-copy/", "out/")
	s3cmd.checkTree("out", tree)
	const key = "s3://s3cmd/x//../y +%é"
	s3cmd.run("mv", "s3://s3cmd/dir/b", key)
	sameObject(t, key, strings.NewReader(s3cmd.run("get", key, "-")), tree["dir/b"])
	s.checkURL(t, s3cmd.run("signurl", key, "+3600"), tree["dir/b"])
	if out := s3cmd.run("info", "s3://s3cmd/a+b"); !strings.Contains(out, "File size: 7\n") {
		t.Errorf("info: %s", out)
	}
	s3cmd.run("info", "s3://s3cmd")
	s3cmd.run("del", "--recursive", "--force", "s3://s3cmd")
	s3cmd.run("rb", "s3://s3cmd")
}

func testRestic(t *testing.T, s, secure s3Site) {
	restic := s.tool(t, "restic", "--no-cache", "--repo", "s3:"+s.url.String()+"/restic/a b+é")
	restic.env = append(restic.env, "RESTIC_PASSWORD=for the test")
	tree := restic.makeTree()
	restic.run("init")
	restic.run("backup", "in")
	restic.changeTree(tree)
	restic.argv = []string{restic.argv[0], "--no-cache", "--cacert", secure.caFile, "--repo", "s3:" + secure.url.String() + "/restic/a b+é"}
	restic.run("backup", "in")
	restic.run("forget", "--keep-last", "1", "--prune", "--max-unused", "0")
	restic.run("check", "--read-data")
	restic.run("restore", "latest", "--target", "out")
	restic.checkTree("out/in", tree)
}
