package wire

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"io/fs"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/rados"
)

func TestBothSidesAgreeOnPeerLaneAndMode(t *testing.T) {
	for _, serverAllows := range []bool{false, true} {
		for _, clientAllows := range []bool{false, true} {
			accepted := make(chan *Conn, 1)
			r := newRig(t, serverAllows, patientLimits, func(c *Conn) (Handler, error) { accepted <- c; return echo(), nil })
			r.options.AllowCRC, r.options.Lane = clientAllows, 3
			ctx, cancel := context.WithCancel(t.Context())
			h, frames := collect()
			near := must(Dial(ctx, r.Addr(), r.options, h))
			cancel() // It covered only Dial.
			far := receive(t, accepted)
			crc := serverAllows && clientAllows
			if near.CRC() != crc || far.CRC() != crc || near.Peer() != osd1 || far.Peer() != alice || far.Lane() != 3 {
				t.Fatalf("server allows %v, client %v: crc %v and %v, peers %v and %v, lane %d",
					serverAllows, clientAllows, near.CRC(), far.CRC(), near.Peer(), far.Peer(), far.Lane())
			}
			near.Send(Frame{Type: 1})
			near.Flush()
			wantFrame(t, receive(t, frames), Frame{Type: 1})
		}
	}
}

// fake runs serve for one connection, and returns its address.
func fake(t *testing.T, serve func(sock net.Conn)) string {
	l := listen(t)
	go func() {
		if sock, err := l.Accept(); err == nil {
			defer sock.Close()
			serve(sock)
		}
	}()
	return l.Addr().String()
}

// answering is a server that sends its hello and some plain bytes in one write.
func answering(t *testing.T, keys *auth.Keys, reply hello, plain []byte) string {
	return fake(t, func(sock net.Conn) {
		l := newLink(sock, patience)
		l.tls = tls.Server(&l.under, keys.ServerTLS())
		must(readHello(l.tls))
		l.endHandshake()
		_ = reply.write(l.tls)
		must(sock.Write(append(l.under.take(nil), plain...)))
		_, _ = io.Copy(io.Discard, sock)
	})
}

func TestPlainFramesRightBehindTheHandshake(t *testing.T) {
	r := newRig(t, true, patientLimits, echo().accept)
	first := Frame{Type: 21, Head: []byte("starts like a TLS alert")}
	addr := answering(t, must(r.ca.Issue(osd1)), newHello(true, 0), encode(true, first, first))
	h, frames := collect()
	defer must(Dial(t.Context(), addr, r.options, h)).Close()
	wantFrame(t, receive(t, frames), first)
	wantFrame(t, receive(t, frames), first)
}

func TestFramesSentByAcceptFollowTheHandshake(t *testing.T) {
	inBothModes(t, func(t *testing.T, crc bool) {
		greeting := Frame{Type: 30, Head: []byte("welcome")}
		h, frames := collect()
		newRig(t, crc, patientLimits, func(c *Conn) (Handler, error) {
			c.Send(greeting)
			c.Flush()
			return &hooks{}, nil
		}).connect(h)
		wantFrame(t, receive(t, frames), greeting)
	})
}

func TestDialNamesTheCause(t *testing.T) {
	r := newRig(t, true, patientLimits, func(c *Conn) (Handler, error) {
		if c.Lane() == 1 {
			return nil, rados.Errorf(rados.Permission, "clients stay out\x1b[2J")
		}
		return nil, errors.New("still booting")
	})
	keys := must(r.ca.Issue(osd1))
	stranger := must(must(auth.NewCA(rados.NewUUID())).Issue(alice))
	answer := func(text string) string {
		return fake(t, func(sock net.Conn) {
			must(sock.Write([]byte(text)))
			_ = sock.(*net.TCPConn).CloseWrite()
			_, _ = io.Copy(io.Discard, sock)
		})
	}
	for name, tc := range map[string]struct {
		addr      string
		change    func(o *DialOptions)
		want      error
		text      string
		permanent bool
	}{
		"other cluster": {r.Addr(), func(o *DialOptions) { o.Keys = stranger }, auth.ErrOtherCluster, r.ca.Cluster().String(), true},
		"other OSD":     {r.Addr(), func(o *DialOptions) { o.Want.ID = 2 }, auth.ErrWrongPeer, "it is osd.1, and osd.2", true},
		"not a monitor": {r.Addr(), func(o *DialOptions) { o.Want = auth.AnyMon() }, auth.ErrWrongPeer, "any mon", true},
		"refused":       {r.Addr(), func(o *DialOptions) { o.Lane = 1 }, fs.ErrPermission, "clients stay out [2J", true},
		"not ready":     {r.Addr(), nil, rados.Again, "still booting", false},
		"web server":    {answer("HTTP/1.1 400 Bad Request\r\n\r\n"), nil, ErrNotShoal, "check the address", true},
		"hangs up":      {answer(""), nil, ErrPeerClosed, "during the handshake", false},
		"newer":         {answering(t, keys, hello{oldest: 8, newest: 9}, nil), nil, ErrVersion, "8 to 9", true},
		"unasked crc":   {answering(t, keys, newHello(true, 0), nil), func(o *DialOptions) { o.AllowCRC = false }, ErrNotShoal, "unasked", true},
	} {
		o := r.options
		if tc.change != nil {
			tc.change(&o)
		}
		_, err := Dial(t.Context(), tc.addr, o, nil)
		if !errors.Is(err, tc.want) || Permanent(err) != tc.permanent ||
			!strings.Contains(err.Error(), tc.text) || !strings.Contains(err.Error(), tc.addr) {
			t.Errorf("%s: got %v, permanent %v", name, err, Permanent(err))
		}
	}
}

func TestDialGivesUpOnSilence(t *testing.T) {
	o := newRig(t, false, patientLimits, echo().accept).options
	silent := listen(t).Addr().String()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err := Dial(ctx, silent, o, nil)
	wantError(t, err, context.DeadlineExceeded)

	_, err = dial(t.Context(), silent, o, limits{handshake: 20 * time.Millisecond})
	if err == nil || Permanent(err) || !strings.Contains(err.Error(), "no answer within") {
		t.Fatal(err)
	}
}

func TestClientWithoutValidKeyGetsNothing(t *testing.T) {
	r := newRig(t, true, patientLimits, func(c *Conn) (Handler, error) {
		t.Errorf("accepted %v", c.Peer())
		return &hooks{}, nil
	})
	// Each of these trusts the server, so the refusal has to be the server's.
	with := func(ca *auth.CA) *tls.Config {
		c := must(ca.Issue(alice)).ClientTLS(osd1)
		c.VerifyConnection = nil
		return c
	}
	oldTLS := with(r.ca)
	oldTLS.MinVersion, oldTLS.MaxVersion = tls.VersionTLS12, tls.VersionTLS12
	for name, config := range map[string]*tls.Config{
		"no key":            {InsecureSkipVerify: true},
		"other cluster":     with(must(auth.NewCA(rados.NewUUID()))),
		"same id, other CA": with(must(auth.NewCA(r.ca.Cluster()))),
		"TLS 1.2":           oldTLS,
	} {
		c := tls.Client(must(net.Dial("tcp", r.Addr())), config)
		_ = newHello(true, 0).write(c)
		if got, err := io.ReadAll(c); len(got) > 0 || err == nil {
			t.Errorf("%s: read %q, %v", name, got, err)
		}
		c.Close()
	}
}

func TestServerRefusesUnknownVersion(t *testing.T) {
	r := newRig(t, false, patientLimits, echo().accept)
	for request, want := range map[hello]bool{{oldest: 1, newest: 9}: true, {oldest: 8, newest: 9}: false} {
		c := must(tls.Dial("tcp", r.Addr(), r.options.Keys.ClientTLS(osd1)))
		wantError(t, request.write(c), nil)
		if reply := must(readHello(c)); (reply.code == rados.OK) != want || reply.newest != newestVersion {
			t.Errorf("%+v got %+v", request, reply)
		}
		c.Close()
	}
}

func TestHandshakesAreBounded(t *testing.T) {
	lim := patientLimits
	lim.handshakes = 1
	r := newRig(t, false, lim, echo().accept)
	r.checkEcho() // An open connection holds no place.
	silent := must(net.Dial("tcp", r.Addr()))
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	_, err := Dial(ctx, r.Addr(), r.options, &hooks{})
	wantError(t, err, context.DeadlineExceeded)
	silent.Close()
	r.checkEcho()

	lim.handshake = 20 * time.Millisecond
	r = newRig(t, false, lim, echo().accept)
	silent = must(net.Dial("tcp", r.Addr()))
	defer silent.Close()
	wantError(t, silent.SetDeadline(time.Now().Add(patience)), nil)
	_, err = silent.Read(make([]byte, 1))
	wantError(t, err, io.EOF)
}

func FuzzHello(f *testing.F) {
	var seed bytes.Buffer
	_ = hello{oldest: 1, newest: 2, crc: true, lane: 3, code: rados.Again, message: "later"}.write(&seed)
	f.Add(seed.Bytes())
	f.Fuzz(func(t *testing.T, b []byte) {
		h, err := readHello(bytes.NewReader(b))
		if err != nil {
			return
		}
		var again bytes.Buffer
		wantError(t, h.write(&again), nil)
		if back := must(readHello(&again)); back != h {
			t.Fatalf("%+v came back as %+v", h, back)
		}
	})
}

// Releases that share no version must still be able to tell each other so.
func TestHelloIsFixed(t *testing.T) {
	var b strings.Builder
	if err := (hello{oldest: 2, newest: 3, crc: true, lane: 4, code: 5, message: "no"}).write(&b); err != nil || b.String() != "shoal\x02\x03\x01\x04\x05\x02\x00no" {
		t.Errorf("it is %q, %v", b.String(), err)
	}
}
