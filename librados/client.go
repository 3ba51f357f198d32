package librados

import (
	"context"
	"fmt"
	"log/slog"
	"sync"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/conf"
	"github.com/shoal-storage/shoal/internal/monclient"
	"github.com/shoal-storage/shoal/internal/osdclient"
	"github.com/shoal-storage/shoal/rados"
)

// Config is what a client needs to reach a cluster: the two settings of a conf file.
type Config struct {
	_ struct{} // Literals must name their fields, so that more can be added.

	Monitors []string // As host:port. One that answers is enough.
	Key      string   // PEM text, which includes the private key.
}

// String leaves the key out of logs.
func (c Config) String() string { return fmt.Sprintf("a key for the monitors %v", c.Monitors) }

// GoString is String.
func (c Config) GoString() string { return c.String() }

// LoadConfig reads the conf file that Connect would.
func LoadConfig(confPath string) (Config, error) {
	cfg, err := conf.LoadClient(confPath)
	if err != nil {
		return Config{}, err
	}
	return Config{Monitors: cfg.Monitors, Key: string(cfg.Keys.Credentials())}, nil
}

// A ConnectOption changes how a Client works.
type ConnectOption func(*settings)

type settings struct {
	logger   *slog.Logger
	striping striping
}

// WithLogger has the client log its connections and its background work. It is
// silent otherwise.
func WithLogger(logger *slog.Logger) ConnectOption {
	return func(s *settings) { s.logger = logger }
}

// mapHolder is embedded under this name so that users do not see it.
type mapHolder = clustermap.Holder

// Client is a connection to a cluster. It is safe for concurrent use, and one is
// enough for a process.
type Client struct {
	mapHolder
	mons      *monclient.Client
	osds      *osdclient.Client
	keys      *auth.Keys
	images    imageNames
	collector *collector
	logger    *slog.Logger
	striping  striping
	sibling   bool // mons is another client's.
	closing   sync.Once
	closeErr  error
}

// Connect reaches the cluster that a conf file names. An empty path stands for
// $SHOAL_CONF, else shoal/shoal.conf in the user's config folder, else
// /etc/shoal/shoal.conf. It waits for one monitor to answer. ctx covers only this
// call.
func Connect(ctx context.Context, confPath string, opts ...ConnectOption) (*Client, error) {
	cfg, err := conf.LoadClient(confPath)
	if err != nil {
		return nil, err
	}
	return connect(ctx, cfg, opts)
}

// ConnectConfig is Connect without a file.
func ConnectConfig(ctx context.Context, config Config, opts ...ConnectOption) (*Client, error) {
	cfg, err := conf.NewClient(config.Monitors, auth.Credentials(config.Key))
	if err != nil {
		return nil, fmt.Errorf("connect: %w", err)
	}
	return connect(ctx, cfg, opts)
}

func (s settings) with(opts []ConnectOption) settings {
	for _, opt := range opts {
		opt(&s)
	}
	if s.logger == nil {
		s.logger = slog.New(slog.DiscardHandler)
	}
	return s
}

func connect(ctx context.Context, cfg *conf.Client, opts []ConnectOption) (*Client, error) {
	s := settings{striping: defaultStriping}.with(opts)
	mons := monclient.New(cfg.Monitors, cfg.Keys, s.logger)
	if err := mons.Connect(ctx); err != nil {
		_ = mons.Close() // The first error is the one that matters.
		return nil, fmt.Errorf("connect: %w", err)
	}
	return newClient(mons, cfg.Keys, s), nil
}

func newClient(mons *monclient.Client, keys *auth.Keys, s settings) *Client {
	c := &Client{mons: mons, keys: keys, osds: osdclient.New(mons, keys, s.logger), logger: s.logger, striping: s.striping}
	c.mapHolder, c.collector = clustermap.NewHolder(mons.Map), newCollector(c)
	context.AfterFunc(mons.Welcome(), func() { c.osds.End(context.Cause(mons.Welcome())) })
	return c
}

// Sibling returns a client with c's key and its own connections to the OSDs. Its ops
// do not queue behind c's data, which on a slow link can take minutes, so it suits
// signs of life. It shares no sessions with c. Closing c closes it too. It has
// c's options, unless opts say otherwise.
func (c *Client) Sibling(opts ...ConnectOption) *Client {
	s := newClient(c.mons, c.keys, settings{c.logger, c.striping}.with(opts))
	s.sibling = true
	c.collector.spawn(func() {
		select {
		case <-c.collector.life.Done():
			_ = s.Close() // A sibling has no error to give.
		case <-s.collector.life.Done():
		}
	})
	return s
}

// Close ends the calls in progress, and the client. It first gives any
// collection of garbage that is under way a few seconds to finish, so call it
// even when the process is about to exit. Further calls do nothing.
func (c *Client) Close() error {
	c.closing.Do(func() {
		c.collector.close()
		if c.osds.Close(); !c.sibling {
			c.closeErr = c.mons.Close()
		}
	})
	return c.closeErr
}

// ClusterID returns what tells this cluster from all others.
func (c *Client) ClusterID() rados.UUID { return c.mons.Map().Cluster }
