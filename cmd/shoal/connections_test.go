//go:build linux

package main

import (
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/conf"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

// hello offers version 1 of the protocol, and stays inside TLS.
var hello = []byte("shoal\x01\x01\x00\x00\x00\x00\x00")

func frameHeader(typ uint8, head, data uint32) []byte {
	return binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32([]byte{typ}, head), data)
}

// exchange sends bytes, and returns what comes back until the daemon hangs up.
func exchange(addr string, config *tls.Config, greet bool, send []byte) ([]byte, error) {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(patience)); err != nil {
		return nil, err
	}
	if config != nil {
		conn = tls.Client(conn, config)
	}
	if greet {
		reply := make([]byte, len(hello))
		if _, err = conn.Write(hello); err == nil {
			_, err = io.ReadFull(conn, reply)
		}
		if err != nil || !bytes.Equal(reply, hello) {
			return nil, fmt.Errorf("a valid greeting got %q: %w", reply, err)
		}
	}
	_, _ = conn.Write(send) // The daemon may hang up before it has all.
	reply, err := io.ReadAll(conn)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return nil, errors.New("the connection stayed open")
	}
	return reply, nil
}

func TestBadConnectionsHarmOnlyThemselves(t *testing.T) {
	t.Parallel()
	l := startLab(t, "--mons", "1")
	client, pool := l.connect("p")
	before := clustermap.Of(client)
	w := startWriters(l.ctx, pool, "w")

	admin, err := conf.LoadClient(l.conf())
	must(t, err)
	// The forger knows the cluster's id, but not the key of its CA.
	forger, err := auth.NewCA(before.Cluster)
	must(t, err)
	forged, err := forger.Issue(admin.Keys.Identity())
	must(t, err)
	trusting := func(config *tls.Config) *tls.Config {
		config.VerifyConnection, config.VerifyPeerCertificate, config.InsecureSkipVerify = nil, nil, true
		return config
	}

	daemons := map[string]auth.Identity{before.Mons[0].Addr: auth.MonIdentity(0)}
	for _, o := range before.OSDs {
		daemons[o.Addr] = auth.OSDIdentity(o.ID)
	}
	for addr, id := range daemons {
		keyed := admin.Keys.ClientTLS(id)
		for _, c := range []struct {
			name   string
			config *tls.Config
			greet  bool
			send   []byte
		}{
			{"random bytes", nil, false, content("noise", 100_000)},
			{"HTTP", nil, false, []byte("GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")},
			{"a greeting without TLS", nil, false, hello},
			{"no key", trusting(&tls.Config{}), false, hello},
			{"a forged key", trusting(forged.ClientTLS(id)), false, hello},
			{"noise for a greeting", keyed, false, content("noise", 1000)},
			{"an oversized head", keyed, true, frameHeader(wire.FirstType, wire.MaxHead+1, 0)},
			{"oversized data", keyed, true, frameHeader(wire.FirstType, 0, math.MaxUint32)},
			{"an unknown frame type", keyed, true, frameHeader(250, 0, 0)},
			{"a malformed frame", keyed, true, slices.Concat(frameHeader(wire.FirstType, 64, 0), bytes.Repeat([]byte{0xff}, 64))},
		} {
			reply, err := exchange(addr, c.config, c.greet, c.send)
			if err != nil {
				t.Errorf("%v, sent %s: %v", id, c.name, err)
			}
			if c.config != keyed && (bytes.Contains(reply, []byte("shoal")) || len(reply) > 7) { // A TLS alert has 7 bytes.
				t.Errorf("%v answered %s with %q", id, c.name, reply)
			}
		}
		w.advance(t, 20)
	}

	// The key of another cluster is refused at once, and not retried until the timeout.
	stranger, err := auth.NewCA(rados.NewUUID())
	must(t, err)
	admin.Keys, err = stranger.Issue(admin.Keys.Identity())
	must(t, err)
	path := filepath.Join(t.TempDir(), "other.conf")
	must(t, admin.Write(path))
	l.fails("cluster", "ls", "p", "--conf", path, "--timeout", "24h")

	must(t, w.stop())
	must(t, w.check(l.ctx, pool))
	status, err := client.Status(l.ctx)
	must(t, err)
	if status.Epoch != before.Epoch {
		t.Errorf("the map went from epoch %d to %d: %+v", before.Epoch, status.Epoch, status)
	}
}
