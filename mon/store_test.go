package mon

import (
	"bytes"
	"log/slog"
	"slices"
	"testing"

	"github.com/dgraph-io/badger/v4"
	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/rados"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func ok[T any](v T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		check(t, err)
		return v
	}
}

func appendOf(term, first, last uint64, size int) *raft.Ready {
	rd := &raft.Ready{MustSync: true, HardState: &pb.HardState{Term: new(term), Vote: new(uint64(2)), Commit: new(first - 1)}}
	for i := first; i <= last; i++ {
		rd.Entries = append(rd.Entries, &pb.Entry{Term: new(term), Index: new(i), Data: bytes.Repeat([]byte{byte(i)}, size)})
	}
	return rd
}

func TestStoreSurvivesReopening(t *testing.T) {
	dir, id := t.TempDir(), rados.NewUUID()
	check(t, createStore(dir, id, 0, &pb.Snapshot{
		Data: []byte("first"), Metadata: &pb.SnapshotMetadata{Index: new(uint64(1)), Term: new(uint64(1)), ConfState: confState([]clustermap.Mon{{ID: 0}})},
	}))
	open := func() *store { return ok(openStore(dir, id, 0, slog.New(slog.DiscardHandler)))(t) }
	s := open()
	defer func() { check(t, s.disk.close()) }()
	reopen := func(snapshot []byte, first uint64, terms ...uint64) {
		t.Helper()
		check(t, s.disk.close())
		s = open()
		if got := ok(s.Snapshot())(t); !bytes.Equal(got.GetData(), snapshot) || got.GetMetadata().GetIndex() != first-1 {
			t.Fatalf("snapshot %d has %d bytes", got.GetMetadata().GetIndex(), len(got.GetData()))
		}
		var got []uint64
		for i := first; i <= ok(s.LastIndex())(t); i++ {
			got = append(got, ok(s.Term(i))(t))
		}
		if !slices.Equal(got, terms) {
			t.Fatalf("the log has terms %v, want %v", got, terms)
		}
	}

	check(t, s.save(appendOf(2, 2, 7, maxValue))) // More than one transaction holds.
	reopen([]byte("first"), 2, 2, 2, 2, 2, 2, 2)
	check(t, s.save(appendOf(3, 4, 5, 10)))
	reopen([]byte("first"), 2, 2, 2, 3, 3)
	if hs, _, _ := s.InitialState(); hs.GetTerm() != 3 || hs.GetVote() != 2 || hs.GetCommit() != 3 {
		t.Errorf("the hard state is %v", hs)
	}
	large := bytes.Repeat([]byte("state"), 1<<20)
	check(t, s.compact(3, nil, large, 0))
	reopen(large, 4, 3, 3)
	check(t, s.compact(4, nil, []byte("small"), 0))
	reopen([]byte("small"), 5, 3)

	keys := 0
	check(t, s.disk.db.View(func(txn *badger.Txn) error {
		it := txn.NewIterator(badger.IteratorOptions{})
		defer it.Close()
		for it.Rewind(); it.Valid(); it.Next() {
			keys++
		}
		return nil
	}))
	if keys != 3 {
		t.Errorf("%d keys are left, want the head, one chunk and one entry", keys)
	}
}

// Without compactions, writes would stop at the fifteenth table.
func TestTablesAreMergedAsTheyCome(t *testing.T) {
	d, err := openDisk(t.TempDir(), slog.New(slog.DiscardHandler))
	check(t, err)
	value := make([]byte, maxValue)
	for i := range 8 * memtableBytes / maxValue {
		check(t, d.write(keyValue{[]byte{byte(i % 4)}, value}))
		if n := d.db.Levels()[0].NumTables; n > 4 {
			t.Errorf("%d tables wait to be merged", n)
		}
	}
	check(t, d.close())
}
