package cli

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/s3"
	"github.com/shoal-storage/shoal/internal/s3/catalog"
	"github.com/shoal-storage/shoal/internal/s3/keyring"
	"github.com/shoal-storage/shoal/librados"
)

const (
	s3Port = "8490"
	// gatewayMemory is above what the catalog and the connections may hold, so only garbage yields to it.
	gatewayMemory = 800 << 20
)

type gatewayFlags struct {
	listen, region string
	tls            serverTLS
	domains        []string
	expiry, grace  duration
}

func (a *app) s3Serve() *cobra.Command {
	f := &gatewayFlags{expiry: duration(catalog.DefaultUploadExpiry), grace: duration(catalog.DefaultGrace)}
	cmd := &cobra.Command{
		Use:   "serve POOL",
		Short: "Serve a pool's buckets over S3, until SIGTERM or Ctrl-C",
		Long: `Serve a pool's buckets over S3, and print the URL. A gateway keeps nothing of its own, so
any number can serve one pool. On SIGTERM or Ctrl-C it lets running requests finish for 20 s.
It needs an admin's key, or one of "shoal key create NAME --pool POOL --s3-gateway".

It stops with status 1 if that key is revoked or the pool is removed. Beyond loopback it
warns unless it has TLS. With TLS it serves HTTPS only, and reads the PEM files once, so
restart it after a renewal. Without --domain, a bucket is named in the path. Of the
gateways of one pool, the shortest --upload-expiry counts.

It has Go collect garbage harder near 800 MiB, which $GOMEMLIMIT overrides.`,
		Example: `  shoal s3 serve objects
  shoal s3 serve objects --listen 0.0.0.0:443 --tls-cert cert.pem --tls-key key.pem --domain s3.example.com`,
		Args: cobra.MatchAll(argsOfUse, func(*cobra.Command, []string) error { return f.check() }),
		RunE: func(cmd *cobra.Command, args []string) error {
			config, err := f.tls.load()
			if err != nil {
				return err
			}
			return a.connected(func(c call) error { return f.serve(c, config) })(cmd, args)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.listen, "listen", "127.0.0.1:"+s3Port, "listen at `[HOST:]PORT`; the default HOST is loopback, and port 0 picks one")
	f.tls.addFlags(cmd)
	flags.StringArrayVar(&f.domains, "domain", nil, "also take BUCKET.`DOMAIN` for a bucket; may be repeated")
	flags.StringVar(&f.region, "region", s3.DefaultRegion, "the `REGION` that clients sign their requests for")
	flags.Var(&f.expiry, "upload-expiry", "abort a multipart upload that gets no part for this long")
	flags.Var(&f.grace, "grace", "keep the data of a replaced or deleted object this long, for downloads that are under way")
	return cmd
}

func (f *gatewayFlags) check() error {
	if err := f.tls.check(); err != nil {
		return err
	}
	if len(f.region) > 63 || strings.ContainsFunc(f.region, notInHostName) {
		return fmt.Errorf("--region: %.80q is not a name such as eu-west-1", f.region)
	}
	for _, domain := range f.domains {
		if _, err := netip.ParseAddr(domain); err == nil || slices.Contains(strings.Split(domain, "."), "") || strings.ContainsFunc(domain, notInHostName) {
			return fmt.Errorf("--domain: %q is not a name such as s3.example.com, with no port", domain)
		}
	}
	_, _, err := splitListen(f.listen, s3Port)
	return err
}

func (f *gatewayFlags) serve(c call, config *tls.Config) error {
	pool, err := writablePool(c)
	if err != nil {
		return err
	}
	log := newLogger(slog.LevelInfo)
	keys, err := keyring.Open(c.ctx, c.client, log)
	if err != nil {
		return err
	}
	defer keys.Close()
	l, url, err := f.bind(c.ctx)
	if err != nil {
		return err
	}
	defer l.Close()
	stopProfiles, err := serveProfiles("")
	if err != nil {
		return err
	}
	defer stopProfiles()
	fitClient()
	limitHeap(gatewayMemory)
	buckets, err := catalog.Open(pool, catalog.Options{Grace: time.Duration(f.grace), UploadExpiry: time.Duration(f.expiry), Logger: log})
	if err != nil {
		return err
	}
	defer buckets.Close()
	gateway := s3.New(s3.Config{Catalog: buckets, Keys: keys, Region: f.region, Domains: f.domains, Logger: log})

	c.dog.pause()                  // --timeout is for starting. From here on, an outage is waited out.
	signal.Ignore(syscall.SIGPIPE) // Whoever started the server may read the first line and go.
	ctx, cancel := context.WithCancel(c.ctx)
	lost := make(chan error, 1)
	go func() {
		lost <- untilUseless(ctx, pool, keys)
		cancel()
	}()
	fmt.Println(url)
	err = gateway.Serve(ctx, l, config)
	cancel()
	if err := errors.Join(err, <-lost); err != nil {
		return fmt.Errorf("stopped serving pool %s: %w", pool.Name(), err)
	}
	return nil
}

// untilUseless returns why a gateway can never answer again, or nil when ctx ends.
func untilUseless(ctx context.Context, pool *librados.Pool, keys *keyring.Keyring) error {
	client := pool.Client()
	for p := clustermap.Of(client).PoolNamed(pool.Name()); p != nil; p = clustermap.Of(client).Pool(p.ID) {
		select {
		case <-keys.Done():
			return keys.Err()
		case <-ctx.Done():
			return nil
		case <-time.After(time.Second):
		}
	}
	return errors.New("the pool has been removed")
}

func writablePool(c call) (*librados.Pool, error) {
	pool, err := c.client.Pool(c.ctx, c.args[0])
	if err != nil {
		return nil, err
	}
	if err := pool.CheckWrite(); err != nil {
		return nil, withStep(err, `An admin can make a key for this with "shoal key create NAME --pool %s --s3-gateway --out FILE".`, pool.Name())
	}
	return pool, nil
}

func (f *gatewayFlags) bind(ctx context.Context) (l net.Listener, url string, err error) {
	l, name, err := listenForWeb(ctx, f.listen, s3Port)
	if err != nil {
		return nil, "", err
	}
	bound, scheme := l.Addr().(*net.TCPAddr), "https"
	if !f.tls.given() {
		if scheme = "http"; !bound.IP.IsLoopback() {
			notef("warning: %v is not loopback, so objects and signed requests cross the network in the clear; %s", bound.IP, tlsAdvice)
		}
	}
	return l, scheme + "://" + net.JoinHostPort(name, strconv.Itoa(bound.Port)), nil
}
