package mon

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/rados"
)

var quiet = slog.New(slog.DiscardHandler)

// votedStore is open, and has taken entries 2 to 9 and then voted in term 7.
func votedStore(t *testing.T) (dir string, s *store) {
	dir = t.TempDir()
	check(t, createStore(dir, rados.UUID{}, 0, &pb.Snapshot{
		Data: []byte("first"), Metadata: &pb.SnapshotMetadata{Index: new(uint64(1)), Term: new(uint64(1)), ConfState: confState([]clustermap.Mon{{ID: 0}})},
	}))
	s = ok(openStore(dir, rados.UUID{}, 0, quiet))(t)
	for i := uint64(2); i <= 9; i++ {
		check(t, s.save(appendOf(2, i, i, 5000)))
	}
	check(t, s.save(&raft.Ready{MustSync: true, HardState: &pb.HardState{Term: new(uint64(7)), Vote: new(uint64(3)), Commit: new(uint64(9))}}))
	return dir, s
}

// rot flips a bit where the newest file of a kind first has text.
func rot(t *testing.T, dir, pattern, text string) {
	path := slices.Max(ok(filepath.Glob(filepath.Join(dir, storeDir, pattern)))(t))
	data := ok(os.ReadFile(path))(t)
	data[bytes.Index(data, []byte(text))] ^= 0x10
	check(t, os.WriteFile(path, data, 0o600))
}

func wantRefused(t *testing.T, dir, text string) {
	t.Helper()
	for range 2 { // Opening must not wipe out the signs.
		s, err := openStore(dir, rados.UUID{}, 0, quiet)
		if err == nil {
			t.Errorf("it opens, at term %d and index %d", s.head.Term, s.head.Last)
			check(t, s.disk.close())
			return
		}
		wantError(t, err, nil, text)
	}
}

func TestRotInTheWriteAheadFileIsNotTakenForItsEnd(t *testing.T) {
	dir, s := votedStore(t)
	killed := t.TempDir()
	check(t, os.CopyFS(killed, os.DirFS(dir)))
	check(t, s.disk.close())
	rot(t, killed, "*.mem", strings.Repeat("\x05", 100))
	wantRefused(t, killed, "lost its last 6 writes")

	// That file is only a witness: a power cut can leave anything in it.
	for _, text := range []string{"", "\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\x00"} {
		check(t, os.WriteFile(filepath.Join(killed, storeDir, writesFile), []byte(text), 0o600))
		check(t, ok(openStore(killed, rados.UUID{}, 0, quiet))(t).disk.close())
	}
}

func TestRotInATableDoesNotBringBackAnOlderStore(t *testing.T) {
	dir, s := votedStore(t)
	check(t, s.compact(3, nil, make([]byte, 2*snapChunk), 0))
	check(t, s.disk.close())
	rot(t, dir, "*.sst", "Commit") // In the newest head.
	wantRefused(t, dir, "fails its checksum")
}
