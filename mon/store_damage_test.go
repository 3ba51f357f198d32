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

// harms are the ways to damage a file from some place on.
var harms = map[string]func(data []byte, at int) []byte{
	"cut":     func(data []byte, at int) []byte { return data[:at] },
	"zeroed":  func(data []byte, at int) []byte { clear(data[at:]); return data },
	"flipped": func(data []byte, at int) []byte { data[at] ^= 1 << (at % 8); return data },
	"smeared": func(data []byte, at int) []byte { copy(data[at:], "\xff\xff\xff\xff\x0f"); return data },
}

// killedStore returns the files of a store that has a table, and later writes in its write-ahead file.
func killedStore(t *testing.T) (files map[string][]byte, want head) {
	dir, s := votedStore(t)
	check(t, s.disk.close())
	s = ok(openStore(dir, rados.UUID{}, 0, quiet))(t)
	check(t, s.save(appendOf(8, 8, 10, 10)))
	check(t, s.save(appendOf(9, 10, 11, 10)))
	files = map[string][]byte{}
	for _, f := range ok(os.ReadDir(s.disk.dir))(t) {
		data := ok(os.ReadFile(filepath.Join(s.disk.dir, f.Name())))(t)
		files[f.Name()] = data[:min(len(data), len(bytes.TrimRight(data, "\x00"))+32)] // Without most of what is sparse.
	}
	check(t, s.disk.close())
	return files, s.head
}

// tryDamage harms each of Badger's files at some places. The store must be whole, or else be refused.
func tryDamage(t *testing.T, places func(name string, size int) []int) {
	files, want := killedStore(t)
	refused := map[string]int{}
	for name, intact := range files {
		if name == formatsFile || name == writesFile || name == "LOCK" {
			continue
		}
		for how, harm := range harms {
			for _, at := range places(name, len(intact)) {
				dir := t.TempDir()
				check(t, os.Mkdir(filepath.Join(dir, storeDir), 0o700))
				for other, data := range files {
					if other == name {
						data = harm(slices.Clone(data), at)
					}
					check(t, os.WriteFile(filepath.Join(dir, storeDir, other), data, 0o600))
				}
				s, err := openStore(dir, rados.UUID{}, 0, quiet)
				if err == nil {
					if s.head != want || ok(s.Term(8))(t) != 8 || ok(s.Term(10))(t) != 9 {
						t.Errorf("%s %s at %d: it opens as %+v", name, how, at, s.head)
					}
					check(t, s.disk.close())
				} else if refused[filepath.Ext(name)]++; !strings.Contains(err.Error(), "it is damaged (") || !strings.HasSuffix(err.Error(), replaceAdvice(0)) {
					t.Errorf("%s %s at %d: %v", name, how, at, err)
				}
				check(t, os.RemoveAll(dir))
			}
		}
	}
	if refused[".sst"] == 0 || refused[".mem"] == 0 || refused[""] == 0 || refused[".vlog"] > 0 {
		t.Errorf("these were refused: %v", refused)
	}
}

func TestAnyDamagedFileGivesTheSameAdvice(t *testing.T) {
	tryDamage(t, func(name string, size int) []int {
		switch {
		case filepath.Ext(name) == ".sst": // The footer has two lengths and a checksum.
			return []int{0, size / 2, size - 20, size - 13, size - 8, size - 4, size - 1}
		case filepath.Ext(name) == ".mem": // The first record's lengths are at 22 and 23.
			return []int{0, 23, size / 2}
		case name == "MANIFEST":
			return []int{0, 7, 11, size - 1}
		}
		return []int{0}
	})
}
