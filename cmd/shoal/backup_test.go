//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os/exec"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"

	"github.com/shoal-storage/shoal/rbd"
)

const backupFolder = "s3://" + testBucket + "/vm backups"

// backupUser runs commands with an S3 key.
type backupUser struct {
	*testLab
	key      accessKey
	endpoint string
}

func (u backupUser) rbd(args ...string) *exec.Cmd {
	cmd := u.command(append([]string{"rbd"}, args...)...)
	cmd.Env = append(cmd.Env, "AWS_ENDPOINT_URL_S3="+u.endpoint, "AWS_REGION=us-east-1", "AWS_SESSION_TOKEN=",
		"AWS_ACCESS_KEY_ID="+u.key.ID, "AWS_SECRET_ACCESS_KEY="+u.key.Secret)
	if args[0] == "backups" {
		cmd.Env = append(cmd.Env, "SHOAL_CONF="+u.dir+"/absent") // They need no cluster.
	}
	cmd.Stdout = new(bytes.Buffer)
	return cmd
}

// gets checks a command's status and a part of its stderr, and returns its stdout.
func (u backupUser) gets(status int, message string, args ...string) string {
	u.t.Helper()
	cmd := u.rbd(args...)
	must(u.t, cmd.Start())
	u.exits(cmd, status, message)
	return strings.TrimSpace(cmd.Stdout.(*bytes.Buffer).String())
}

func TestHeavyImageBackups(t *testing.T) {
	variation(t)
	t.Parallel()
	source, other := startLab(t, "--mons", "1"), startLab(t, "--mons", "1")
	key, gateway := other.accessKey("create", "backups"), other.startGateway()
	here, there, store := backupUser{source, key, gateway.url.String()}, backupUser{other, key, gateway.url.String()}, gateway.as(key)

	model := append(content("disk", 9<<20), make([]byte, 3<<20)...) // Two pieces.
	source.feed(bytes.NewReader(model), "rbd", "import", "-", "p/disk")
	here.gets(2, "is not s3://BUCKET", "backup", "p/disk", "folder")
	here.gets(2, "shoal rbd backups ls", "backup", "ls", backupFolder)
	here.gets(1, "NoSuchBucket: no such bucket\n  Check the bucket's name", "backup", "p/disk", backupFolder)
	here.gets(1, "Give the store's region", "backups", "ls", backupFolder, "--region", "elsewhere")
	here.gets(1, "running at the URL", "backups", "ls", backupFolder, "--endpoint", "https://"+gateway.url.Host)
	must(t, store.MakeBucket(other.ctx, testBucket, minio.MakeBucketOptions{}))

	_, pool := source.connect("p")
	rng := rand.New(rand.NewPCG(1, 2))
	change := func() {
		img, err := rbd.Open(source.ctx, pool, "disk")
		must(t, err)
		size := 8<<20 + rng.IntN(4<<20)
		must(t, img.Resize(source.ctx, int64(size)))
		model = append(model[:min(size, len(model))], make([]byte, max(0, size-len(model)))...)
		for range 5 {
			at, hole, n := rng.IntN(size-100_000), rng.IntN(size-100_000), rng.IntN(100_000)
			data := content(string(rune(n)), n)
			must(t, errors.Join(img.Write(source.ctx, data, int64(at)), img.Discard(source.ctx, int64(hole), int64(n))))
			copy(model[at:], data)
			clear(model[hole:][:n])
		}
		must(t, img.Close())
	}
	first := here.gets(0, "full backup of p/disk@", "backup", "p/disk", backupFolder)
	change()
	monday := bytes.Clone(model)
	source.run("rbd", "snap", "create", "p/disk@monday")
	second := here.gets(0, "on top of "+first, "backup", "p/disk@monday", backupFolder)
	change()

	// A backup that has sent all but its manifest keeps another out, and is then killed.
	reached, forward := make(chan struct{}, 1), httputil.NewSingleHostReverseProxy(gateway.url)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPut || !strings.Contains(r.URL.Path, "/backups/") {
			forward.ServeHTTP(w, r)
			return
		}
		_, _ = io.Copy(io.Discard, r.Body)
		reached <- struct{}{}
		<-r.Context().Done()
	}))
	t.Cleanup(proxy.Close)
	here.endpoint = proxy.URL
	doomed := here.rbd("backup", "p/disk", backupFolder)
	source.start(doomed)
	eventually(t, "the manifest", func() bool { return len(reached) > 0 })
	here.gets(1, "another backup of the image", "backup", "p/disk", backupFolder)
	must(t, doomed.Process.Kill())
	source.exits(doomed, -1, "")
	there.gets(0, "from backup "+second, "restore", backupFolder, "p/before")
	other.imageIs("p/before", monday)
	there.gets(0, "is under way or has failed", "backups", "ls", backupFolder)
	there.gets(0, "no leftovers", "backups", "prune", backupFolder)

	// The same store at another address.
	here.endpoint = there.endpoint
	third := here.gets(0, "removed what the unfinished backup", "backup", "p/disk", backupFolder)
	if snaps := source.run("rbd", "snap", "ls", "p/disk"); strings.Count(snaps, "backup-") != 1 || !strings.Contains(snaps, third) || !strings.Contains(snaps, "monday") {
		t.Errorf("the snapshots are:\n%s", snaps)
	}

	there.gets(1, "--yes", "backups", "rm", backupFolder, first)
	there.gets(0, "its data stays", "backups", "rm", backupFolder, first, "--yes")
	var listed []struct{ Chain []string }
	must(t, json.Unmarshal([]byte(there.gets(0, "", "backups", "verify", backupFolder, "--json")), &listed))
	if len(listed) != 2 || strings.Join(listed[1].Chain, " ") != first+" "+second+" "+third {
		t.Errorf("the backups are %v", listed)
	}
	there.gets(1, "another name", "restore", backupFolder, "p/before")
	there.gets(2, "--snap is empty", "restore", backupFolder, "p/new", "--snap", "")
	there.gets(0, "from backup "+third, "restore", backupFolder, "p/latest")
	other.imageIs("p/latest", model)

	for name, size := range other.listS3(store) {
		if strings.Contains(name, third+"/") {
			must(t, other.putS3(store, name, make([]byte, size)))
			there.gets(1, name+" fails its checksum", "restore", backupFolder, "p/rotten")
		}
	}
	there.gets(1, "1 of 2 backups cannot be restored", "backups", "verify", backupFolder)
	there.gets(0, "", "restore", backupFolder, "p/rotten", "--snap", "monday")
	other.imageIs("p/rotten", monday)

	there.gets(0, "freed", "backups", "rm", backupFolder, second, third, "--yes")
	if left := other.listS3(store); len(left) > 0 {
		t.Errorf("the bucket still has %v", left)
	}
}
