package nbd

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/nbdproto"
)

func TestExportName(t *testing.T) {
	data := noise(1, 5000)
	s := serve(t, newDevice(data))
	for flags, padding := range map[uint32]int{0: 124, nbdproto.FixedNewstyle: 124, nbdproto.FixedNewstyle | nbdproto.NoZeroes: 0} {
		for _, name := range []string{"", "disk"} {
			c := s.greet(flags)
			c.put(nbdproto.AppendOption(nil, nbdproto.OptExportName, []byte(name)))
			want := append([]byte("\x00\x00\x00\x00\x00\x00\x13\x88\x0d\x6d"), make([]byte, padding)...)
			if got := c.take(len(want)); !bytes.Equal(got, want) {
				t.Fatalf("got %x; want %x", got, want)
			}
			c.verify(data, 0)
		}
	}
}

func TestInfo(t *testing.T) {
	c := serve(t, newDevice(make([]byte, 512))).dial()
	c.option(nbdproto.OptStructured, nil, nbdproto.RepAck)
	got := c.option(nbdproto.OptInfo, infoQuery("", nbdproto.InfoBlockSize, 77, nbdproto.InfoName), nbdproto.RepAck)
	want := []string{
		"\x00\x00" + "\x00\x00\x00\x00\x00\x00\x02\x00" + "\x0d\xed",
		"\x00\x01disk",
		"\x00\x03" + "\x00\x00\x00\x01" + "\x00\x00\x10\x00" + "\x02\x00\x00\x00",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q; want %q", got, want)
	}
	c.option(nbdproto.OptAbort, nil, nbdproto.RepAck)
	c.hungUp()
}

func TestSnapshotsAreReadOnlyExports(t *testing.T) {
	old := newDevice(noise(1, 4096))
	s := serve(t, newDevice(noise(2, 8192)), WithSnapshots(memSnapshots{"monday": old, "z": nil}))
	c := s.dial()
	var names []string
	for _, entry := range c.option(nbdproto.OptList, nil, nbdproto.RepAck) {
		name, _, _ := cutText([]byte(entry))
		names = append(names, name)
	}
	if want := []string{"disk", "disk@monday", "disk@z"}; !slices.Equal(names, want) {
		t.Errorf("listed %q; want %q", names, want)
	}
	c.option(nbdproto.OptGo, infoQuery("disk@tuesday"), nbdproto.RepUnknown)
	c.option(nbdproto.OptGo, infoQuery("disk@"), nbdproto.RepUnknown)
	c.option(nbdproto.OptInfo, infoQuery("disk@monday"), nbdproto.RepAck)
	if c.choose("disk@monday"); c.size != 4096 || c.flags&nbdproto.IsReadOnly == 0 {
		t.Errorf("got size %d and flags %#x", c.size, c.flags)
	}
	c.do(ask(nbdproto.Write, 0, 0, 1), []byte{0}, nbdproto.EPERM)
	c.verify(noise(1, 4096), 0)
	c.Close()
	eventually(t, "both opens of the snapshot to be closed", func() bool { return old.closes.Load() == 2 })
}

func TestBadOptionsLeaveTheHandshakeUsable(t *testing.T) {
	data := noise(1, 512)
	c := serve(t, newDevice(data)).dial()
	for _, bad := range []struct {
		opt  nbdproto.Option
		data []byte
		want nbdproto.Rep
	}{
		{0, nil, nbdproto.RepUnsupported},
		{11, nil, nbdproto.RepUnsupported},
		{1 << 31, noise(1, 1000), nbdproto.RepUnsupported},
		{nbdproto.OptGo, make([]byte, maxOption+1), nbdproto.RepTooBig},
		{nbdproto.OptList, []byte{0}, nbdproto.RepInvalid},
		{nbdproto.OptStructured, []byte{0}, nbdproto.RepInvalid},
		{nbdproto.OptStartTLS, []byte{0}, nbdproto.RepInvalid},
		{nbdproto.OptStartTLS, nil, nbdproto.RepPolicy},
		{nbdproto.OptGo, nil, nbdproto.RepInvalid},
		{nbdproto.OptGo, []byte("\xff\xff\xff\xffdisk\x00\x00"), nbdproto.RepInvalid},
		{nbdproto.OptGo, appendText(nil, "disk"), nbdproto.RepInvalid},
		{nbdproto.OptGo, append(infoQuery(""), 0), nbdproto.RepInvalid},
		{nbdproto.OptInfo, infoQuery("", 1, 3)[:8], nbdproto.RepInvalid},
		{nbdproto.OptGo, infoQuery(strings.Repeat("x", maxName+1)), nbdproto.RepInvalid},
		{nbdproto.OptGo, infoQuery("other"), nbdproto.RepUnknown},
		{nbdproto.OptInfo, infoQuery("disk@monday"), nbdproto.RepUnknown},
		{nbdproto.OptSetContext, contextQuery("", nbdproto.Allocation), nbdproto.RepInvalid},
		{nbdproto.OptListContext, appendText(nil, ""), nbdproto.RepInvalid},
		{nbdproto.OptListContext, []byte("\x00\x00\x00\x00\xff\xff\xff\xff"), nbdproto.RepInvalid},
		{nbdproto.OptListContext, append(contextQuery(""), 0), nbdproto.RepInvalid},
	} {
		c.option(bad.opt, bad.data, bad.want)
	}
	c.choose("disk").verify(data, 0)
}

func TestHopelessHandshakesAreDropped(t *testing.T) {
	s := serve(t, newDevice(noise(1, 512)))
	s.greet(1 << 2).hungUp()

	c := s.dial()
	c.put([]byte("GET / HTTP/1.1\r\n"))
	c.hungUp()

	c = s.dial()
	c.put(nbdproto.AppendOption(nil, nbdproto.OptExportName, []byte("other")))
	c.hungUp()

	s.open(false).verify(noise(1, 512), 0)
}

func TestContexts(t *testing.T) {
	s := serve(t, newDevice(noise(1, 512)), WithSnapshots(memSnapshots{"s": newDevice(noise(2, 512))}))
	c := s.dial()
	for _, list := range []struct {
		queries []string
		want    int
	}{{nil, 1}, {[]string{"base:"}, 1}, {[]string{"qemu:", nbdproto.Allocation}, 1}, {[]string{"qemu:"}, 0}} {
		if got := c.option(nbdproto.OptListContext, contextQuery("", list.queries...), nbdproto.RepAck); len(got) != list.want {
			t.Errorf("%q listed %q", list.queries, got)
		}
	}
	selected := contextQuery("", nbdproto.Allocation)
	for _, set := range []struct {
		options [][]byte
		export  string
		want    nbdproto.Errno
	}{
		{[][]byte{selected}, "disk", 0},
		{[][]byte{selected}, "disk@s", nbdproto.EINVAL},
		{[][]byte{selected, contextQuery("")}, "", nbdproto.EINVAL},
		{[][]byte{contextQuery("", "base:")}, "", nbdproto.EINVAL},
	} {
		c := s.dial()
		c.option(nbdproto.OptStructured, nil, nbdproto.RepAck)
		for _, data := range set.options {
			c.option(nbdproto.OptSetContext, data, nbdproto.RepAck)
		}
		c.structured = true
		c.choose(set.export).do(ask(nbdproto.BlockStatus, 0, 0, 512), nil, set.want)
	}
}

func TestHandshakeHasALimitAndRequestsHaveNone(t *testing.T) {
	s := serve(t, newDevice(noise(1, 512)))
	idle := s.open(false)
	idle.verify(noise(1, 512), 0)
	s.mu.Lock()
	s.limits.handshake = 20 * time.Millisecond
	s.mu.Unlock()

	silent := s.dialOnly()
	eventually(t, "the server to hang up", func() bool {
		_, err := silent.Read(make([]byte, 18))
		return err != nil
	})
	silent.hungUp()
	idle.verify(noise(1, 512), 0)
}

func TestConnectionLimit(t *testing.T) {
	data := noise(1, 512)
	s := serve(t, newDevice(data), func(s *settings) { s.limits.conns = 2 })
	first := s.open(false)
	first.verify(data, 0)
	silent := s.dial()
	second := s.open(false)
	second.verify(data, 0)
	silent.hungUp()

	s.dialOnly().hungUp()
	first.verify(data, 0)
	second.Close()
	eventually(t, "room", func() bool { return s.connections() == 1 })
	s.open(false).verify(data, 0)
}
