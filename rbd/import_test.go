package rbd

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/shoal-storage/shoal/librados"
)

func importedData(t *testing.T, p *librados.Pool, name string) int64 {
	t.Helper()
	spaces, err := Usage(t.Context(), p, name)
	must(t, err)
	return spaces[0].Data
}

func TestImportAndExport(t *testing.T) {
	p, ctx := newPool(t), t.Context()
	disk := make([]byte, 3*ObjectSize+777)
	copy(disk[5000:], noise(1, 100))
	copy(disk[ObjectSize-50<<10:], noise(2, 100<<10))
	disk[len(disk)-1] = 1
	for _, want := range [][]byte{disk, disk[:2*ObjectSize], disk[:1]} {
		for _, src := range []io.Reader{bytes.NewReader(want), iotest.HalfReader(bytes.NewReader(want))} {
			var reached int64
			must(t, Import(ctx, p, "a", src, OnProgress(func(done, _ int64) {
				if done < reached {
					t.Errorf("progress fell from %d to %d", reached, done)
				}
				reached = done
			})))
			if data := importedData(t, p, "a"); data > 128<<10 || reached != int64(len(want)) {
				t.Errorf("the image holds %d bytes, and progress reached %d of %d", data, reached, len(want))
			}
			var out bytes.Buffer
			must(t, Export(ctx, p, "a", &out))
			sameBytes(t, "the export", out.Bytes(), want)
			must(t, Remove(ctx, p, "a"))
		}
	}

	// Holes must neither let old bytes through, nor get lost when appending.
	must(t, Import(ctx, p, "a", bytes.NewReader(disk)))
	path, old := filepath.Join(t.TempDir(), "out"), noise(3, 1<<20)
	for flag, want := range map[int][]byte{0: disk, os.O_TRUNC | os.O_APPEND: disk, os.O_APPEND: slices.Concat(old, disk)} {
		must(t, os.WriteFile(path, old, 0o600))
		f, err := os.OpenFile(path, os.O_WRONLY|flag, 0)
		must(t, err)
		must(t, errors.Join(Export(ctx, p, "a", f), f.Close()))
		got, err := os.ReadFile(path)
		must(t, err)
		sameBytes(t, "the file", got, want)
	}
}

func TestFailedImportLeavesNoImage(t *testing.T) {
	p, ctx := newPool(t), t.Context()
	data := noise(1, ObjectSize+100)
	gone := func() {
		t.Helper()
		listed(t, p, nil)
		listed(t, p, nil, Unfinished())
		if left := stored(t, p); len(left) > 0 {
			t.Fatalf("%q are left", left)
		}
	}
	refused(t, Import(ctx, p, "a", io.MultiReader(piped(data), iotest.ErrReader(io.ErrUnexpectedEOF))), io.ErrUnexpectedEOF)
	gone()
	refused(t, Import(ctx, p, "a", piped(nil)), fs.ErrInvalid, "empty")
	gone()
	stopped, stop := context.WithCancel(ctx)
	defer stop()
	refused(t, Import(stopped, p, "a", io.MultiReader(piped(data), actAtEnd(func() {
		listed(t, p, nil)
		stop()
	}))), context.Canceled)
	gone()

	must(t, Import(ctx, p, "a", piped(data[:100])))
	refused(t, Import(ctx, p, "a", piped(data)), fs.ErrExist)
	sameBytes(t, "the first image", contents(t, p, "a", ""), data[:100])
}

func TestImportRefusesOtherFormats(t *testing.T) {
	p, ctx := newPool(t), t.Context()
	archive := func(member string) string {
		var b strings.Builder
		w := tar.NewWriter(&b)
		must(t, errors.Join(w.WriteHeader(&tar.Header{Name: member}), w.Close()))
		return b.String()
	}
	zeros := func(n int) string { return string(make([]byte, n)) }
	for i, c := range []struct{ format, input string }{
		{"qcow2", "QFI\xfb\x00\x00\x00\x03" + zeros(1000)},
		{"vmdk", "\ufeff# Disk DescriptorFile\r\nversion=1\r\n"},
		{"vmdk", "# edited\r\n\r\nversion=1\r\nCID=fffffffe\r\n"},
		{"vdi", zeros(64) + "\x7f\x10\xda\xbe"},
		{"vpc", zeros(ObjectSize-100) + "conectix" + zeros(504)},
		{"vpc", zeros(1024) + "conectix" + zeros(503)},
		{"bzip2", "BZh91AY&SY"},
		{"ova", archive("vm.ovf")},
		{"diff", "rbd diff v1\n"},
		{"rbd2", "rbd image v2\n"},
		{"", archive("notes.txt")},
		{"", "QFI"},
		{"", zeros(512) + "QFI\xfb conectix" + zeros(600)},
	} {
		input := []byte(c.input)
		for _, src := range []io.Reader{bytes.NewReader(input), io.MultiReader(iotest.OneByteReader(piped(input[:3])), piped(input[3:]))} {
			err := Import(ctx, p, "a", src)
			if c.format == "" {
				must(t, errors.Join(err, Remove(ctx, p, "a")))
			} else if got, ok := errors.AsType[*FormatError](err); !ok || got.Format != c.format {
				t.Fatalf("input %d gives %v, want %s", i, err, c.format)
			}
		}
		must(t, Import(ctx, p, "a", piped(input), AsRaw()))
		sameBytes(t, c.format, contents(t, p, "a", ""), input)
		must(t, Remove(ctx, p, "a"))
	}
}
