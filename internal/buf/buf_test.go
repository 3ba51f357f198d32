package buf

import (
	"bytes"
	"sync"
	"testing"
)

func TestGetIsAlignedAndPadded(t *testing.T) {
	for size := Align; size <= 2*maxPooled; size *= 2 {
		for _, n := range []int{size/Align + 1, size - 1, size, size + 1} {
			b := Get(n)
			if padded := (n + Align - 1) / Align * Align; len(b.B) != n || cap(b.B) < padded || cap(b.B) >= 2*padded || !IsAligned(b.B) {
				t.Errorf("Get(%d): length %d, capacity %d, aligned %v", n, len(b.B), cap(b.B), IsAligned(b.B))
			}
			b.Release()
		}
	}
}

func TestAligned(t *testing.T) {
	for _, n := range []int{1, 100, Align, 3*Align + 1, 5 * Align} {
		for range 10 {
			if b := Aligned(n); !bytes.Equal(b, make([]byte, n)) || !IsAligned(b) || n > 1 && IsAligned(b[1:]) {
				t.Fatalf("Aligned(%d) gave %d bytes at %#x", n, len(b), address(b))
			}
		}
	}
}

func TestUnpooledBuffersIgnoreRelease(t *testing.T) {
	for _, b := range []Buf{{}, Get(0), Copy(nil), {B: []byte("mine")}} {
		want := string(b.B)
		b.Release()
		b.Release()
		if got := b.Retain(); string(got.B) != want {
			t.Errorf("%q became %q", want, got.B)
		}
	}
}

func TestOneReleaseTooManyPanics(t *testing.T) {
	b := Get(1)
	b.Slice(0, 1).Release() // A slice is the same holder.
	defer func() {
		if recover() == nil {
			t.Fatal("no panic")
		}
	}()
	b.Release()
}

func TestHeldBytesAreNotReused(t *testing.T) {
	var wg sync.WaitGroup
	for i := range 8 {
		wg.Go(func() {
			want := bytes.Repeat([]byte{byte(i + 1)}, 100)
			for range 1000 {
				b := Copy(want)
				part := b.Slice(10, 20).Retain()
				b.Release()
				other := Copy(make([]byte, 100))
				if !bytes.Equal(part.B, want[10:20]) {
					t.Error("a buffer was handed out while it had a holder")
					return
				}
				other.Release()
				part.Release()
			}
		})
	}
	wg.Wait()
}

func TestReleasedBuffersAreReused(t *testing.T) {
	// The average is rounded down, which allows for what the race detector drops.
	if allocs := testing.AllocsPerRun(1000, func() { Get(64 << 10).Release() }); allocs > 0 {
		t.Fatalf("%v allocations each time", allocs)
	}
}
