package nbd

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"

	"github.com/shoal-storage/shoal/internal/nbdproto"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rbd"
)

// exercise sends rounds of requests, each on its own slice of a region, and
// checks every reply against a model.
func exercise(c *client, seed, base uint64, model []byte) {
	const depth = 32
	rng := rand.New(rand.NewPCG(seed, 1))
	slot := len(model) / depth
	for round := range 20 {
		want := make(map[uint64][]byte)
		for i := range depth {
			n := 1 + rng.IntN(slot)
			from := i*slot + rng.IntN(slot-n+1)
			part := model[from : from+n]
			r := ask(nbdproto.Read, uint16(rng.IntN(2))*nbdproto.FlagFUA, base+uint64(from), uint32(n))
			var data []byte
			switch rng.IntN(8) {
			case 0, 1:
				r.Command, data = nbdproto.Write, noise(byte(round+i), n)
				copy(part, data)
			case 2:
				r.Command = nbdproto.Trim
				clear(part)
			case 3:
				r.Command = nbdproto.WriteZeroes
				r.Flags |= []uint16{0, nbdproto.FlagNoHole, nbdproto.FlagFastZero}[rng.IntN(3)]
				clear(part)
			case 4:
				r = []nbdproto.Request{ask(nbdproto.Flush, r.Flags, 0, 0), ask(nbdproto.Cache, r.Flags, r.Offset, r.Length)}[rng.IntN(2)]
			}
			if cookie := c.send(r, data); r.Command == nbdproto.Read {
				want[cookie] = part
			}
		}
		for range depth {
			if a := c.receive(); a.errno != 0 || !bytes.Equal(a.data, want[a.cookie]) {
				c.t.Fatalf("request %d got error %d, or wrong bytes", a.cookie, a.errno)
			}
		}
	}
}

func TestRequestsAgreeWithAModel(t *testing.T) {
	const region, clients = 256 << 10, 4
	model := noise(1, clients*region)
	s := serve(t, newDevice(slices.Clone(model)))
	var all sync.WaitGroup
	for i := range uint64(clients) {
		c := s.open(i%2 == 0)
		all.Go(func() { exercise(c, i, i*region, model[i*region:][:region]) })
	}
	all.Wait()
	s.open(true).verify(model, 0)
}

func TestLargestRequests(t *testing.T) {
	if testing.Short() {
		t.Skip("it moves 160 MiB")
	}
	data := bytes.Repeat(noise(1, maxPayload/1024), 1024)
	d := newDevice(make([]byte, maxPayload+1))
	c := serve(t, d).open(true)
	c.write(data, 1)
	c.do(ask(nbdproto.Read, 0, 0, maxPayload+1), nil, nbdproto.EINVAL)
	c.do(ask(nbdproto.Write, 0, 0, maxPayload+1), append(data, 0), nbdproto.EINVAL)
	c.verify(data, 1)
	c.do(ask(nbdproto.WriteZeroes, nbdproto.FlagNoHole, 2, maxPayload-2), nil, 0)
	clear(data[1 : maxPayload-1])
	c.verify(data, 1)
}

func TestZerosTakeSpaceOnlyWhenAsked(t *testing.T) {
	d := newDevice(make([]byte, 512))
	ops := make(chan string, 1)
	d.before = func(_ context.Context, op string, _ int64) error { ops <- op; return nil }
	c := serve(t, d).open(false)
	for flags, want := range map[uint16]string{0: "zero", nbdproto.FlagFastZero: "zero", nbdproto.FlagNoHole: "write"} {
		c.do(ask(nbdproto.WriteZeroes, flags, 0, 512), nil, 0)
		if got := <-ops; got != want {
			t.Errorf("flags %#x led to %s; want %s", flags, got, want)
		}
	}
}

func TestBadRequests(t *testing.T) {
	bothForms(t, func(t *testing.T, structured bool) {
		const size = 8192
		d := newDevice(noise(1, size))
		c := serve(t, d).open(structured)
		refused := func(r nbdproto.Request, want nbdproto.Errno) {
			t.Helper()
			var data []byte
			if r.Command == nbdproto.Write {
				data = noise(2, int(r.Length))
			}
			c.do(r, data, want)
		}
		for _, command := range []nbdproto.Command{nbdproto.Read, nbdproto.Write, nbdproto.Trim, nbdproto.Cache, nbdproto.WriteZeroes, nbdproto.BlockStatus} {
			pastEnd := nbdproto.EINVAL
			if command == nbdproto.Write || command == nbdproto.WriteZeroes {
				pastEnd = nbdproto.ENOSPC
			}
			for _, off := range []uint64{size - 511, size, size + 1, math.MaxInt64, 1 << 63, math.MaxUint64 - 511, math.MaxUint64} {
				refused(ask(command, 0, off, 512), pastEnd)
			}
			refused(ask(command, 0, 0, 0), nbdproto.EINVAL)
			if command != nbdproto.Read && command != nbdproto.Write {
				refused(ask(command, 0, 0, math.MaxUint32), pastEnd)
			}
			allowed := map[nbdproto.Command]uint16{
				nbdproto.WriteZeroes: nbdproto.FlagNoHole | nbdproto.FlagFastZero,
				nbdproto.BlockStatus: nbdproto.FlagReqOne,
			}
			if structured {
				allowed[nbdproto.Read] = nbdproto.FlagDF
			}
			for flag := uint16(2); flag != 0; flag <<= 1 {
				if flag&allowed[command] == 0 {
					refused(ask(command, flag, 0, 512), nbdproto.EINVAL)
				}
			}
		}
		refused(ask(nbdproto.Read, 0, 0, math.MaxUint32), nbdproto.EINVAL)
		refused(ask(nbdproto.Flush, 0, 512, 0), nbdproto.EINVAL)
		refused(ask(nbdproto.Flush, 0, 0, 512), nbdproto.EINVAL)
		refused(ask(nbdproto.Flush, nbdproto.FlagDF, 0, 0), nbdproto.EINVAL)
		refused(ask(8, 0, 0, 512), nbdproto.EINVAL)
		refused(ask(math.MaxUint16, 0, 0, 512), nbdproto.EINVAL)
		refused(ask(nbdproto.WriteZeroes, nbdproto.FlagNoHole|nbdproto.FlagFastZero, 0, 512), nbdproto.ENOTSUP)
		if !structured {
			refused(ask(nbdproto.BlockStatus, 0, 0, 512), nbdproto.EINVAL)
		}
		if n := d.calls.Load(); n > 0 {
			t.Errorf("%d bad requests reached the device", n)
		}
		c.verify(noise(1, size), 0)
	})
}

func TestReadOnlyDevice(t *testing.T) {
	d := newDevice(noise(1, 512))
	d.readOnly = true
	c := serve(t, d).open(false)
	if c.flags&(nbdproto.IsReadOnly|nbdproto.CanTrim|nbdproto.CanZero) != nbdproto.IsReadOnly {
		t.Errorf("the flags are %#x", c.flags)
	}
	c.do(ask(nbdproto.Write, 0, 0, 512), noise(2, 512), nbdproto.EPERM)
	c.do(ask(nbdproto.Trim, 0, 0, 512), nil, nbdproto.EPERM)
	c.do(ask(nbdproto.WriteZeroes, 0, 0, 512), nil, nbdproto.EPERM)
	c.do(ask(nbdproto.Flush, 0, 0, 0), nil, 0)
	c.verify(noise(1, 512), 0)
}

func TestBrokenStreamsChangeNothing(t *testing.T) {
	d := newDevice(noise(1, 4096))
	s := serve(t, d)
	write := appendRequest(nil, ask(nbdproto.Write, 0, 0, 4096), noise(2, 4096))
	for _, length := range []int{1, nbdproto.RequestSize, len(write) - 1} {
		c := s.open(false)
		c.put(write[:length])
		must(t, c.Conn.(interface{ CloseWrite() error }).CloseWrite())
		c.hungUp()
	}
	c := s.open(false)
	write[0]++
	c.put(write)
	c.hungUp()
	s.open(false).verify(noise(1, 4096), 0)
}

func TestDeviceErrors(t *testing.T) {
	cases := []struct {
		err         error
		write, read nbdproto.Errno
	}{
		{librados.ErrNoSpace, nbdproto.ENOSPC, nbdproto.ENOSPC},
		{rbd.ErrOutOfRange, nbdproto.ENOSPC, nbdproto.EINVAL},
		{rbd.ErrReadOnly, nbdproto.EPERM, nbdproto.EPERM},
		{fs.ErrPermission, nbdproto.EPERM, nbdproto.EPERM},
		{librados.ErrCorrupt, nbdproto.EIO, nbdproto.EIO},
		{fmt.Errorf("\x00\xff%s", strings.Repeat("é", 40000)), nbdproto.EIO, nbdproto.EIO},
	}
	bothForms(t, func(t *testing.T, structured bool) {
		d := newDevice(noise(1, 512))
		d.before = func(_ context.Context, _ string, off int64) error {
			if off < int64(len(cases)) {
				return fmt.Errorf("wrapped: %w", cases[off].err)
			}
			return nil
		}
		c := serve(t, d).open(structured)
		for i, tc := range cases {
			c.do(ask(nbdproto.Write, 0, uint64(i), 1), []byte{0}, tc.write)
			text := c.do(ask(nbdproto.Read, 0, uint64(i), 1), nil, tc.read)
			if structured && (len(text) == 0 || len(text) > maxName || !utf8.Valid(text) || slices.Contains(text, 0)) {
				t.Errorf("the error's text is %.100q", text)
			}
			if structured {
				c.do(ask(nbdproto.BlockStatus, 0, uint64(i), 1), nil, tc.read)
			}
		}
		c.verify(noise(1, 512)[100:], 100)
	})
}

func TestBlockStatus(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	data := noise(1, 64<<10)
	for range 12 {
		clear(data[rng.IntN(40<<10):][:rng.IntN(3000)])
	}
	for i := 48 << 10; i < len(data); i += 2 { // More runs than fit in a reply.
		data[i] = 0
	}
	c := serve(t, newDevice(data)).open(true)
	for i := range 200 {
		off := rng.IntN(len(data))
		end := off + 1 + rng.IntN(len(data)-off)
		flags, room := uint16(0), maxRuns
		if i%2 == 0 {
			flags, room = nbdproto.FlagReqOne, 1
		}
		var want []byte
		for at := off; at < end && len(want) < 8*room; {
			from, state := at, uint32(0)
			for at < end && (data[at] == 0) == (data[from] == 0) {
				at++
			}
			if data[from] == 0 {
				state = nbdproto.StateHole | nbdproto.StateZero
			}
			want = be.AppendUint32(be.AppendUint32(want, uint32(at-from)), state)
		}
		if got := c.do(ask(nbdproto.BlockStatus, flags, uint64(off), uint32(end-off)), nil, 0); !bytes.Equal(got, want) {
			t.Fatalf("%d to %d with flags %#x: got %.64x; want %.64x", off, end, flags, got, want)
		}
	}
}

func TestResize(t *testing.T) {
	d := newDevice(make([]byte, 4096))
	s := serve(t, d)
	old := s.open(false)
	d.resize(8192)
	if c := s.open(false); c.size != 8192 {
		t.Errorf("a new connection sees %d bytes", c.size)
	}
	old.write(noise(1, 4096), 4096)
	d.resize(512)
	old.do(ask(nbdproto.Read, 0, 512, 512), nil, nbdproto.EINVAL)
}

// BenchmarkDepth128 measures the server's own cost, with a client's, for 4 KiB requests.
func BenchmarkDepth128(b *testing.B) {
	for name, command := range map[string]nbdproto.Command{"read": nbdproto.Read, "write": nbdproto.Write} {
		b.Run(name, func(b *testing.B) {
			const depth, block = 128, 4096
			c := serve(b, newDevice(make([]byte, depth*block))).open(false)
			var round, data []byte
			replies := make([]byte, depth*(16+block))
			if command == nbdproto.Write {
				data, replies = noise(1, block), replies[:depth*16]
			}
			for i := range uint64(depth) {
				round = appendRequest(round, ask(command, 0, i*block, block), data)
			}
			b.ReportAllocs()
			for b.Loop() {
				c.put(round)
				_, err := io.ReadFull(c, replies)
				must(b, err)
			}
			b.ReportMetric(float64(b.N*depth)/b.Elapsed().Seconds(), "requests/s")
		})
	}
}
