//go:build linux

package chaos

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"math"
	"net/rpc"
	"os"
	"strconv"
	"time"

	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

// client is a process that makes calls for the test. Having a host of its own,
// it can be on the other side of a partition from the other clients.
type client struct {
	name string
	rpc  *rpc.Client
}

type pipes struct {
	io.Reader
	io.WriteCloser
}

func (c *cluster) startClient(name string) *client {
	if c.network != nil {
		c.network.add(name)
	}
	stderr, err := c.openLog(name)
	must(c.t, err)
	defer stderr.Close()
	cmd := c.command(name, roleClient, c.layout.ConfPath())
	cmd.Stderr = stderr
	stdin, err := cmd.StdinPipe()
	must(c.t, err)
	stdout, err := cmd.StdoutPipe()
	must(c.t, err)
	must(c.t, cmd.Start())
	c.t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	return &client{name, rpc.NewClient(pipes{stdout, stdin})}
}

// Client is the far end of a client. Its methods are in the form that net/rpc asks for.
type Client struct {
	cluster *librados.Client
	pool    *librados.Pool // Set by Open, which comes before any Do.
}

func serveClient(confPath string) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	cluster, err := librados.Connect(ctx, confPath, librados.WithLogger(slog.New(slog.NewTextHandler(os.Stderr, nil))))
	if err != nil {
		return err
	}
	server := rpc.NewServer()
	if err := server.Register(&Client{cluster: cluster}); err != nil {
		return err
	}
	server.ServeConn(pipes{os.Stdin, os.Stdout})
	return cluster.Close()
}

// outAfter is shorter than some faults, so that copies are also moved and deleted.
const outAfter = 3 * time.Second

// PoolSpec is a new pool, and the number of OSDs to wait for.
type PoolSpec struct {
	Ack       rados.AckMode
	PGs, OSDs int
	Coded     bool // With 4+2, whose Ack is all.
}

func (c *Client) Prepare(spec PoolSpec, _ *struct{}) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	kind := librados.PoolAck(spec.Ack)
	if spec.Coded {
		kind = librados.PoolErasure(4, 2)
	}
	if _, err := createPool(ctx, c.cluster, spec.OSDs, kind, librados.PoolPGs(spec.PGs)); err != nil {
		return err
	}
	return c.cluster.SetSetting(ctx, "out_after", outAfter.String())
}

func (c *Client) Open(name string, _ *struct{}) (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	c.pool, err = c.cluster.Pool(ctx, name)
	return err
}

func (c *Client) Settle(osds int, status *rados.Status) (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	*status, err = settle(ctx, c.cluster, osds)
	return err
}

func (c *Client) SetPGs(pgs int, _ *struct{}) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	_, err := c.cluster.SetPool(ctx, poolName, "pgs", strconv.Itoa(pgs))
	return err
}

func (c *Client) List(_ struct{}, names *[]string) (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	*names, err = listAll(ctx, c.pool)
	return err
}

// Rebuilt lists the OSDs that have found their stores damaged and begun afresh.
func (c *Client) Rebuilt(_ struct{}, ids *[]rados.OSDID) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	m, err := newestMap(ctx, c.cluster)
	if err != nil {
		return err
	}
	for _, o := range m.OSDs {
		if o.Floor != 0 {
			*ids = append(*ids, o.ID)
		}
	}
	return nil
}

func (c *Client) Scrub(pool string, report *rados.ScrubReport) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	got, err := c.cluster.Scrub(ctx, pool)
	if got != nil {
		*report = *got
	}
	return err
}

func (c *Client) Do(r Request, response *Response) error {
	ctx, cancel := context.WithTimeout(context.Background(), r.Timeout)
	defer cancel()
	var err error
	if r.Kind == opRead {
		response.Value, err = c.read(ctx, r.Object)
	} else {
		response.Value.Version, err = c.pool.Do(ctx, r.Object, steps(r)...)
	}
	timedOut := errors.Is(err, context.DeadlineExceeded) && r.Timeout < patience
	switch {
	case err == nil:
		response.Outcome = done
	case timedOut && errors.Is(err, librados.ErrOutcomeUnknown) && r.Kind != opRead:
		response.Outcome = unknown
	case timedOut:
		response.Outcome = dropped
	case errors.Is(err, librados.ErrGuard):
		response.Outcome = refused
	case errors.Is(err, fs.ErrNotExist):
		response.Outcome = absent
	default:
		return err
	}
	return nil
}

const writerKey = "writer"

func (c *Client) read(ctx context.Context, name string) (Value, error) {
	var data, xattr []byte
	var omap map[string][]byte
	info, err := c.pool.Read(ctx, name,
		librados.ReadData(&data, 0, math.MaxInt64), librados.ReadXattr(&xattr, writerKey), librados.ReadOmapKeys(&omap, writerKey))
	if err != nil {
		return Value{}, err
	}
	return Value{Data: describe(data), Xattr: string(xattr), Omap: string(omap[writerKey]), Version: info.Version}, nil
}

func steps(r Request) []librados.WriteOption {
	id, data := strconv.AppendUint(nil, r.ID, 10), payload(r.ID)
	signed := func(steps ...librados.WriteOption) []librados.WriteOption {
		return append(steps, librados.SetXattr(writerKey, id), librados.SetOmap(writerKey, id))
	}
	switch r.Kind {
	case opPut:
		return signed(librados.Replace(data))
	case opAppend:
		return signed(librados.Append(data))
	case opPatch:
		off, patch := patchOf(r.ID)
		return signed(librados.WriteAt(patch, int64(off)))
	case opRemove:
		return []librados.WriteOption{librados.Remove()}
	case opCreate:
		return signed(librados.IfAbsent(), librados.Replace(data))
	case opIfVersion:
		return signed(librados.IfVersion(r.Seen.Version), librados.Replace(data))
	case opIfWriter:
		return signed(librados.IfXattr(writerKey, []byte(r.Seen.Xattr)), librados.Append(data))
	}
	panic("chaos: no steps for " + r.Kind)
}
