package device

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/shoal-storage/shoal/internal/buf"
)

const testBlocks = 2048

func eachPath(t *testing.T, test func(*testing.T, *File)) {
	for name, direct := range map[string]bool{"direct": true, "plain": false} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "block")
			if err := os.WriteFile(path, nil, 0o600); err != nil {
				t.Fatal(err)
			}
			d, err := open(path, direct)
			if err != nil {
				t.Fatal(err)
			}
			defer d.Close()
			if direct && !d.Direct() {
				t.Skip("no direct I/O here")
			}
			if err := d.Preallocate(testBlocks * BlockSize); err != nil {
				t.Fatal(err)
			}
			test(t, d)
		})
	}
}

func TestReadsSeeWrites(t *testing.T) {
	eachPath(t, func(t *testing.T, d *File) {
		want := buf.Aligned(testBlocks * BlockSize)
		_, _ = rand.NewChaCha8([32]byte{}).Read(want) // It cannot fail.
		blocks := slices.Collect(slices.Chunk(want, BlockSize))
		// One vector is longer than the kernel takes, and there are more writes
		// and reads than it has at a time.
		writes := []Write{{0, blocks[:1500]}}
		for i := 1500; i < testBlocks; i += 2 {
			writes = append(writes, Write{int64(i) * BlockSize, blocks[i : i+2]})
		}
		if err := errors.Join(d.Write(writes[:200]), d.Write(writes[200:201]), d.Write(writes[201:]), d.Flush()); err != nil {
			t.Fatal(err)
		}
		got := buf.Aligned(len(want))
		var reads sync.WaitGroup
		reads.Add(testBlocks)
		for off := 0; off < len(got); off += BlockSize {
			d.StartRead(Read{int64(off), got[off : off+BlockSize], func(err error) {
				if err != nil {
					t.Error(err)
				}
				reads.Done()
			}})
		}
		if reads.Wait(); !bytes.Equal(got, want) {
			t.Fatal("the bytes differ")
		}
	})
}

func TestShortReadIsAnError(t *testing.T) {
	eachPath(t, func(t *testing.T, d *File) {
		done := make(chan error, 1)
		d.StartRead(Read{d.Size() - BlockSize, buf.Aligned(2 * BlockSize), func(err error) { done <- err }})
		if err := <-done; !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Fatal(err)
		}
	})
}

func TestProbeTakesAnyLength(t *testing.T) {
	for _, s := range signatures {
		head := append(make([]byte, s.off), s.magic...)
		if whole, cut := Probe(head), Probe(head[:len(head)-1]); whole != s.what || cut != "" {
			t.Errorf("%s was taken for %q, and one byte short for %q", s.what, whole, cut)
		}
	}
}
