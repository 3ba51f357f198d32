// Package s3 serves a catalog of buckets by the S3 protocol. It keeps no state of its own, so any
// number of gateways may serve one pool.
//
// A request is authenticated, matched with a row of the table in operations.go, and refused if it has
// a parameter or header that is not built. Its permission is checked by the catalog, in the same step as
// the work. docs/s3.md is the manual.
package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/shoal-storage/shoal/internal/s3/catalog"
	"github.com/shoal-storage/shoal/internal/s3/sigv4"
	"github.com/shoal-storage/shoal/librados"
)

// DefaultRegion is the one that clients assume when they are told none.
const DefaultRegion = "us-east-1"

// Keys finds access keys.
type Keys interface {
	// Lookup gives fs.ErrNotExist for an unknown key. It is called for every signed request.
	Lookup(ctx context.Context, accessKeyID string) (librados.AccessKey, error)
}

// Config describes a Gateway.
type Config struct {
	Catalog *catalog.Catalog
	Keys    Keys
	Region  string       // What requests must be signed for. Empty means DefaultRegion.
	Domains []string     // A request to the host BUCKET.DOMAIN is about that bucket.
	Logger  *slog.Logger // Failures of the gateway or the cluster; at level Debug, refusals too. It may be nil.
}

// Gateway is an http.Handler, which must get requests with their paths as they were sent.
type Gateway struct {
	catalog  *catalog.Catalog
	keys     Keys
	verifier *sigv4.Verifier
	region   string
	domains  []string
	log      *slog.Logger
	limits   limits

	documents   *semaphore.Weighted // Bytes of large XML bodies.
	lastRequest atomic.Uint64
}

// New returns a Gateway. It starts nothing, and needs no closing.
func New(c Config) *Gateway {
	g := &Gateway{
		catalog: c.Catalog, keys: c.Keys, region: cmp.Or(c.Region, DefaultRegion),
		log: cmp.Or(c.Logger, slog.New(slog.DiscardHandler)), limits: defaultLimits,
		documents: semaphore.NewWeighted(documentMemory),
	}
	g.verifier = sigv4.NewVerifier(g.region, g.secret)
	g.verifier.HostedBucket = func(host string) string { return hostedBucket(host, g.domains) }
	for _, domain := range c.Domains {
		g.domains = append(g.domains, normalDomain(domain))
	}
	slices.SortFunc(g.domains, func(a, b string) int { return len(b) - len(a) })
	// A random start keeps the IDs of different gateways apart, and the top bit gives all one length.
	g.lastRequest.Store(1<<63 | rand.Uint64()>>2)
	return g
}

func (g *Gateway) secret(ctx context.Context, accessKeyID string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, g.limits.wait)
	defer cancel()
	key, err := g.keys.Lookup(ctx, accessKeyID)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w: %w", catalog.ErrUnavailable, err)
	}
	return key.Secret, err
}

// ServeHTTP implements http.Handler.
func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x := newExchange(g, w, r, strings.ToUpper(strconv.FormatUint(g.lastRequest.Add(1), 16)))
	defer x.release()
	if err := g.handle(x); err != nil {
		x.fail(err)
	}
}

func (g *Gateway) handle(x *exchange) (err error) {
	if x.address, err = parseAddress(x.in.Host, x.in.URL.Path, g.domains); err != nil {
		return err
	}
	if x.signed, err = g.verifier.Verify(&x.in, time.Now()); err != nil {
		return err
	}
	op, err := route(x.in.Method, x.address.scope(), x.signed.Query, x.in.Header)
	if err != nil {
		return err
	}
	if err := x.authorize(op); err != nil {
		return err
	}
	err = op.serve(x)
	if errors.Is(err, catalog.ErrDenied) && x.denial != nil {
		return x.denial
	}
	return err
}
