package wire

import (
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/rados"
)

func TestConnectionsAreBoundedByKeyAndKind(t *testing.T) {
	lim := patientLimits
	lim.conns = [kinds]quota{daemons: {1, 9}, admins: {1, 9}, clients: {2, 3}, guests: {1, 2}}
	ca := must(auth.NewCA(rados.NewUUID()))
	own := must(ca.Issue(auth.MonIdentity(0)))
	s := serve(listen(t), ServeOptions{Keys: own, Guests: true}, echo().accept, lim)
	t.Cleanup(s.Close)
	try := func(keys *auth.Keys) (*Conn, error) {
		c, err := Dial(t.Context(), s.Addr(), DialOptions{Keys: keys, Want: auth.AnyMon()}, &hooks{})
		if err == nil {
			t.Cleanup(c.Close)
		}
		return c, err
	}
	refused := func(keys *auth.Keys, text string) {
		t.Helper()
		if _, err := try(keys); !errors.Is(err, rados.Again) || !strings.Contains(err.Error(), text) {
			t.Fatalf("%v got %v, want %q", keys.Identity(), err, text)
		}
	}
	a, b := must(ca.Issue(alice)), must(ca.Issue(auth.Identity{Role: auth.Client, Name: "bob"}))
	first := must(try(a))
	must(try(a))
	refused(a, "2 connections of client.alice")
	must(try(b))
	refused(b, "3 connections of clients")

	token := func() *auth.Keys { return must(own.NewToken(nil).Keys()) }
	guest := token()
	must(try(guest))
	refused(guest, "limit for one key")
	must(try(token()))
	refused(token(), "2 connections of join tokens")

	must(try(must(ca.Issue(auth.Identity{Role: auth.Admin, Name: "root"}))))
	must(try(must(ca.Issue(osd1))))

	first.Close()
	for deadline := time.Now().Add(patience); ; time.Sleep(time.Millisecond) {
		if _, err := try(b); err == nil {
			break
		} else if time.Now().After(deadline) {
			t.Fatalf("a closed connection keeps its place: %v", err)
		}
	}
}

func TestSilentSocketsGiveWay(t *testing.T) {
	lim := patientLimits
	lim.handshakes, lim.crowded = 4, 20*time.Millisecond
	r := newRig(t, false, lim, echo().accept)
	var silent []net.Conn
	for range 5 * lim.handshakes {
		sock := must(net.Dial("tcp", r.Addr()))
		defer sock.Close()
		silent = append(silent, sock)
	}
	r.checkEcho()
	wantError(t, silent[0].SetDeadline(time.Now().Add(patience)), nil)
	_, err := silent[0].Read(make([]byte, 1))
	wantError(t, err, io.EOF)
}

func TestIdleAndTricklingPeersAreDropped(t *testing.T) {
	lim := patientLimits
	lim.idle = 50 * time.Millisecond
	server := echo()
	r := newRig(t, true, lim, server.accept)
	client := r.options.Keys
	r.options.Keys = must(r.ca.Issue(auth.OSDIdentity(2)))
	h, frames := collect()
	daemon := r.connect(h)
	r.options.Keys = client

	r.shake()
	wantError(t, receive(t, server.closed), ErrIdle)

	slow := r.shake()
	for _, b := range encode(true, Frame{Data: buf.Buf{B: make([]byte, 1<<20)}}) {
		if _, err := slow.link.sock.Write([]byte{b}); err != nil {
			break
		}
		time.Sleep(time.Millisecond)
	}
	wantError(t, receive(t, server.closed), ErrIdle)

	f := Frame{Type: FirstType, Head: []byte("as silent as those")}
	daemon.Send(f)
	daemon.Flush()
	wantFrame(t, receive(t, frames), f)
}

func TestAFrameCountsAsUse(t *testing.T) {
	accepted := make(chan *Conn, 1)
	r := newRig(t, false, patientLimits, func(c *Conn) (Handler, error) {
		c.link.in.traffic.Store(0) // As after a look.
		accepted <- c
		return echo(), nil
	})
	r.checkEcho()
	if got := receive(t, accepted).link.in.traffic.Load(); got < minTraffic {
		t.Errorf("a frame counts for %d", got)
	}
}

func TestDiallerTakesAnyVersionInCommon(t *testing.T) {
	r := newRig(t, false, patientLimits, echo().accept)
	for reply, want := range map[hello]error{
		{oldest: oldestVersion, newest: newestVersion + 5}:     nil,
		{oldest: oldestVersion - 1, newest: oldestVersion}:     nil,
		{oldest: oldestVersion - 1, newest: oldestVersion - 1}: ErrVersion,
		{oldest: newestVersion + 1, newest: newestVersion + 5}: ErrVersion,
	} {
		c, err := Dial(t.Context(), answering(t, must(r.ca.Issue(osd1)), reply, nil), r.options, &hooks{})
		if wantError(t, err, want); err == nil {
			c.Close()
		} else if !strings.Contains(err.Error(), "upgrade the older one") {
			t.Errorf("%+v: %v", reply, err)
		}
	}
}
