package volume

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/fs/meta"
)

// Each thread has some bytes of one file to itself, around the end of an object. Its calls
// are interrupted at random, and the lease goes back and forth.
func TestThreadsOfTwoMountsShareAFile(t *testing.T) {
	const threads, share = 6, 3000
	eachSeed(t, func(e *env, r *rand.Rand) {
		mounts := []*mount{e.mount(Options{}), e.mount(Options{})}
		mounts[0].put("f", nil)
		var wants [threads][]byte
		start := func(i int) int64 { return int64(1+i/3)*objectSize + int64(i%3-1)*share - share/2 }
		var wg sync.WaitGroup
		for i := range threads {
			th := thread{e.ctx, rand.New(rand.NewPCG(r.Uint64(), 0)), mounts[i%2].open("f", true), start(i), noise(uint64(i), share)}
			wants[i] = th.want
			wg.Go(func() {
				defer th.h.Release()
				err := writeAll(e.ctx, th.h, th.want, th.start)
				for n := 0; n < 50 && err == nil; n++ {
					err = th.step()
				}
				if err = errors.Join(err, th.h.Flush(e.ctx)); err != nil {
					e.Error(err)
				}
			})
		}
		wg.Wait()
		m := e.mount(manual)
		h := m.open("f", false)
		for i, want := range wants {
			e.same(m.read(h, start(i), share), want)
		}
		for _, m := range mounts {
			m.holdsNothing()
		}
	})
}

type thread struct {
	ctx   context.Context
	r     *rand.Rand
	h     *Handle
	start int64
	want  []byte
}

// twice repeats a call that has been interrupted.
func (th thread) twice(call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(th.ctx, time.Duration(th.r.IntN(5000))*time.Microsecond)
	defer cancel()
	if err := call(ctx); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return call(th.ctx)
}

func (th thread) step() error {
	h, from := th.h, th.r.IntN(len(th.want))
	part, off := th.want[from:from+1+th.r.IntN(len(th.want)-from)], th.start+int64(from)
	switch th.r.IntN(8) {
	case 0:
		return th.twice(h.Sync)
	case 1:
		clear(part)
		return th.twice(func(ctx context.Context) error { return h.Allocate(ctx, off, int64(len(part)), true, true) })
	case 2:
		return th.twice(func(ctx context.Context) error {
			return errOf(h.v.SetAttr(ctx, h.node.ino, Change{Mode: new(uint32(meta.TypeFile | 0o600))}))
		})
	case 3, 4:
		return th.twice(func(ctx context.Context) error {
			b := make([]byte, len(part))
			n, err := h.Read(ctx, b, off)
			if err == nil && !bytes.Equal(b[:n], part) {
				err = fmt.Errorf("the %d bytes at %d are not those that were written", len(b), off)
			}
			return err
		})
	}
	copy(part, noise(th.r.Uint64(), int64(len(part))))
	return th.twice(func(ctx context.Context) error { return writeAll(ctx, h, part, off) })
}
