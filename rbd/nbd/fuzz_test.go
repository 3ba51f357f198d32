package nbd

import (
	"bytes"
	"net"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/nbdproto"
)

// scriptedConn is a client that sends fixed bytes, and keeps the replies.
type scriptedConn struct {
	net.Conn
	in  *bytes.Reader
	out bytes.Buffer
}

func (c *scriptedConn) Read(b []byte) (int, error)      { return c.in.Read(b) }
func (c *scriptedConn) Write(b []byte) (int, error)     { return c.out.Write(b) }
func (c *scriptedConn) Close() error                    { return nil }
func (c *scriptedConn) SetReadDeadline(time.Time) error { return nil }
func (c *scriptedConn) RemoteAddr() net.Addr            { return nil }

func play(t *testing.T, d Device, script []byte, opts ...Option) (replies []byte) {
	s := NewServer("disk", d, opts...)
	c := &scriptedConn{in: bytes.NewReader(script)}
	_ = s.ServeConn(c)
	must(t, s.Shutdown(t.Context()))
	checkIdle(t, s)
	return c.out.Bytes()
}

func handshakeScript(structured bool) []byte {
	b := be.AppendUint32(nil, nbdproto.FixedNewstyle|nbdproto.NoZeroes)
	if structured {
		b = nbdproto.AppendOption(b, nbdproto.OptStructured, nil)
		b = nbdproto.AppendOption(b, nbdproto.OptSetContext, contextQuery("", nbdproto.Allocation))
	}
	return nbdproto.AppendOption(b, nbdproto.OptGo, infoQuery("", nbdproto.InfoBlockSize))
}

// Whatever a client sends, read-only exports stay as they are.
func FuzzHandshake(f *testing.F) {
	write := appendRequest(nil, ask(nbdproto.Write, 0, 0, 1), []byte{0})
	f.Add(append(handshakeScript(true), write...))
	for opt := range nbdproto.Option(12) {
		for _, data := range [][]byte{nil, []byte("disk@s"), infoQuery("disk@s", 1), contextQuery("disk", "base:")} {
			f.Add(append(nbdproto.AppendOption([]byte{0, 0, 0, 1}, opt, data), write...))
		}
	}
	f.Fuzz(func(t *testing.T, script []byte) {
		head, snapshot := newDevice(noise(1, 512)), newDevice(noise(2, 512))
		head.readOnly = true
		play(t, head, script, WithSnapshots(memSnapshots{"s": snapshot}))
		if !bytes.Equal(head.bytes(), noise(1, 512)) || !bytes.Equal(snapshot.bytes(), noise(2, 512)) {
			t.Error("a read-only export has changed")
		}
	})
}

// Each whole request gets one well-formed reply, and only one that succeeds changes its range.
func FuzzRequests(f *testing.F) {
	const size = 4096
	for command := range nbdproto.Command(9) {
		script := appendRequest(nil, ask(nbdproto.Write, 1, 100, 3), []byte("abc"))
		script = appendRequest(script, ask(command, 0, 1000, 28), nil)
		script = appendRequest(script, ask(command, 2, size, 1), nil)
		f.Add(script, true)
		f.Add(script, false)
	}
	f.Fuzz(func(t *testing.T, script []byte, structured bool) {
		c := &client{t: t, structured: structured, asked: make(map[uint64]nbdproto.Request)}
		var sent []nbdproto.Request
		script = bytes.Clone(script)
		for rest := script; len(rest) >= nbdproto.RequestSize; {
			be.PutUint64(rest[8:], uint64(len(sent))) // Cookies have to differ.
			r, ok := nbdproto.ParseRequest((*[nbdproto.RequestSize]byte)(rest))
			length := int64(nbdproto.RequestSize)
			if r.Command == nbdproto.Write {
				length += int64(r.Length)
			}
			if !ok || r.Command == nbdproto.Disconnect || length > int64(len(rest)) {
				break
			}
			c.asked[r.Cookie], sent, rest = r, append(sent, r), rest[length:]
		}

		want := noise(1, size)
		d := newDevice(bytes.Clone(want))
		prologue := len(play(t, d, handshakeScript(structured)))
		replies := bytes.NewReader(play(t, d, append(handshakeScript(structured), script...))[prologue:])
		c.Conn = &scriptedConn{in: replies}
		got := d.bytes()
		for range sent {
			a := c.receive()
			if r := (request{Request: sent[a.cookie]}); a.errno == 0 && r.changes() {
				copy(want[r.Offset:][:r.Length], got[r.Offset:])
			}
		}
		if replies.Len() > 0 || !bytes.Equal(got, want) {
			t.Errorf("%d bytes follow the last reply, or the device changed where no request succeeded", replies.Len())
		}
	})
}
