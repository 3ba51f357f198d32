//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

const (
	bucket = "bench"
	region = "us-east-1"
)

// gateway is either system's S3 endpoint. The same client loads both.
type gateway struct {
	cluster
	shoal, url    string
	keyID, secret string
	pid           int
	client        *minio.Client
	filled        map[int64]bool // By object size.
}

// openGateway makes the bucket. The key reaches shoal bench in a file, and so no command line.
func (b *bench) openGateway(ctx context.Context, c cluster, address string, pid int, id, secret string) (*gateway, error) {
	g := &gateway{cluster: c, shoal: b.shoal, url: "http://" + address, keyID: id, secret: secret, pid: pid, filled: map[int64]bool{}}
	err := os.WriteFile(g.keyFile(), fmt.Appendf(nil, "[bench]\naws_access_key_id = %s\naws_secret_access_key = %s\n", id, secret), 0o600)
	if err != nil {
		return nil, err
	}
	if g.client, err = minio.New(address, &minio.Options{Creds: credentials.NewStaticV4(id, secret, ""), Region: region, MaxRetries: 1}); err != nil {
		return nil, err
	}
	if err := g.client.MakeBucket(ctx, bucket, minio.MakeBucketOptions{}); err != nil {
		return nil, fmt.Errorf("making a bucket: %w", err)
	}
	// Ceph makes its pool of data at the first put.
	_, err = g.bench(ctx, "write", "--objects=1", "--keep")
	return g, err
}

func (g *gateway) keyFile() string { return filepath.Join(g.folder(), "s3-key") }

// bench returns the JSON of a run, also of one that has failed.
func (g *gateway) bench(ctx context.Context, verb string, flags ...string) (string, error) {
	return output(ctx, "env", append([]string{
		"AWS_SHARED_CREDENTIALS_FILE=" + g.keyFile(), g.shoal, "bench", verb, "s3://" + bucket,
		"--endpoint", g.url, "--region", region, "--profile=bench", "--timeout", startLimit.String(), "--json",
	}, flags...)...)
}

func (g *gateway) measureObjects(ctx context.Context, ld load, objects int64, d time.Duration) (work, error) {
	return benchObjects(ld, objects, d, g.filled, func(flags ...string) (string, error) { return g.bench(ctx, ld.verb(), flags...) })
}

// serveS3 starts a gateway, which lasts as long as the lab.
func (b *bench) serveS3(ctx context.Context, l *lab) (*gateway, error) {
	out, err := l.run(ctx, "s3", "key", "create", "bench", "--json")
	if err != nil {
		return nil, err
	}
	var key struct {
		ID     string `json:"access_key"`
		Secret string `json:"secret_key"`
	}
	if json.Unmarshal([]byte(out), &key) != nil || key.Secret == "" {
		return nil, errors.New("shoal s3 key create gave no key")
	}
	url, pid, err := l.serve(ctx, "s3", "s3", "serve", pool, "--listen", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	return b.openGateway(ctx, l, strings.TrimSuffix(strings.TrimPrefix(url, "http://"), "/"), pid, key.ID, key.Secret)
}

// withGateway is withLab, with a gateway.
func (b *bench) withGateway(ctx context.Context, osdSize int64, use func(*lab, *gateway) error) error {
	return b.withLab(ctx, shape{osdSize: osdSize, wire: "crc"}, func(l *lab) error {
		g, err := b.serveS3(ctx, l)
		if err != nil {
			return err
		}
		return use(l, g)
	})
}

// serveCephS3 starts radosgw, which lasts as long as the cluster.
func (b *bench) serveCephS3(ctx context.Context, c *ceph) (*gateway, error) {
	port, err := freePort()
	if err != nil {
		return nil, err
	}
	if err := finish("env", fmt.Sprint("S3_PORT=", port), cephScript, "s3", c.dir); err != nil {
		return nil, err
	}
	pid, err := daemonPID(c.dir, "rgw")
	if err != nil {
		return nil, err
	}
	g, err := b.openGateway(ctx, c, fmt.Sprint("127.0.0.1:", port), pid, "bench", "bench")
	if err != nil {
		return nil, err
	}
	return g, c.settle(ctx, 2*pgs)
}

// front gives what a layout's rows are measured through.
func (b *bench) front(ctx context.Context, l layout, c cluster) (cluster, error) {
	if l != behindGateway {
		return c, nil
	}
	if shoal, ok := c.(*lab); ok {
		return b.serveS3(ctx, shoal)
	}
	return b.serveCephS3(ctx, c.(*ceph))
}
