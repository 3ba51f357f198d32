package index

import (
	"errors"
	"log/slog"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

func TestCompactionWaitsForOpenToSucceed(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	files := vfs.NewMem()
	db, err := pebble.Open("index", &pebble.Options{
		FS: files, DisableAutomaticCompactions: true, L0StopWritesThreshold: neverStall, FormatMajorVersion: pebble.FormatValueSeparation,
	})
	check(err)
	for range 12 {
		check(errors.Join(db.Set([]byte("k"), nil, nil), db.Flush()))
	}
	check(errors.Join(db.Set([]byte("k"), nil, nil), db.Close())) // So that Open flushes.

	o := Options{Dir: "index", BlockCache: 1 << 20, Logger: slog.New(slog.DiscardHandler), Fail: func(err error) { t.Error(err) }}
	o.FS = errorfs.Wrap(files, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpCreate && strings.HasSuffix(op.Path, ".dbtmp") {
			return syscall.EIO
		}
		return nil
	}))
	if _, err := Open(o); !errors.Is(err, syscall.EIO) {
		t.Fatalf("got %v", err)
	}

	o.FS = files
	d, err := Open(o)
	check(err)
	for deadline := time.Now().Add(2 * time.Minute); d.pebble.Metrics().Levels[0].TablesCount > 0; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the compaction that was due never ran")
		}
	}
	check(d.Close())
}
