package mon

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"github.com/dgraph-io/badger/v4"
	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/conf"
	"github.com/shoal-storage/shoal/internal/formats"
	"github.com/shoal-storage/shoal/rados"
)

const (
	storeDir     = "store"
	storeVersion = formats.MonStore
	snapChunk    = 256 << 10

	keyHead     = 'h'
	keyEntry    = 'e' // Then the index.
	keySnapshot = 's' // Then the index, and the number of the chunk.
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// head is the root of a store. Entries and snapshot chunks count only once it
// names them, so a change that takes several transactions is still atomic.
type head struct {
	Version            int
	Cluster            rados.UUID
	ID                 rados.MonID
	Term, Vote, Commit uint64
	Last               uint64 // The log is the entries after Snapshot, up to here.
	Snapshot           uint64 // Its index.
	Chunks             int
	Sum                uint32 // CRC32C of the chunks.
	Writes             uint64 // How often the head has been written.
}

// store is a monitor's Raft log and latest snapshot. Raft reads them from
// memory, and compaction keeps that small.
type store struct {
	*raft.MemoryStorage
	disk *disk
	head head
}

func entryKey(index uint64) []byte { return binary.BigEndian.AppendUint64([]byte{keyEntry}, index) }

func chunkKey(index uint64, chunk int) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64([]byte{keySnapshot}, index), uint32(chunk))
}

func keyIndex(key []byte) uint64 { return binary.BigEndian.Uint64(key[1:]) }

// createStore makes a store that starts at snap. It appears whole or not at all.
func createStore(dir string, cluster rados.UUID, id rados.MonID, snap *pb.Snapshot) error {
	path := filepath.Join(dir, storeDir)
	if _, err := os.Lstat(path); err == nil {
		return rados.Errorf(rados.Exists, "%s exists: this monitor is already formatted", path)
	}
	tmp := path + ".new"
	if err := errors.Join(os.RemoveAll(tmp), os.Mkdir(tmp, 0o700)); err != nil {
		return err
	}
	d, err := openDisk(tmp, slog.New(slog.DiscardHandler))
	if err != nil {
		return fmt.Errorf("create %s: %w", path, err)
	}
	s := &store{disk: d, head: head{Version: storeVersion, Cluster: cluster, ID: id, Term: snap.GetMetadata().GetTerm()}}
	if err := errors.Join(s.saveSnapshot(snap, snap.GetMetadata().GetIndex()), d.close()); err != nil {
		return fmt.Errorf("create %s: %w", path, err)
	}
	if err := os.Rename(tmp, path); err != nil {
		return err
	}
	return conf.SyncDir(dir)
}

// openStore opens what createStore made. It never creates anything: a monitor
// that forgot its votes could elect two leaders.
func openStore(dir string, cluster rados.UUID, id rados.MonID, log *slog.Logger) (*store, error) {
	path := filepath.Join(dir, storeDir)
	if _, err := os.Stat(filepath.Join(path, badger.ManifestFilename)); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("the store in %s is missing or wiped, and mon.%d cannot rejoin without its votes; "+
			"mount the disk that holds it, or %s", path, id, replaceAdvice(id))
	}
	d, err := openDisk(path, log)
	if _, ok := errors.AsType[badFile](err); ok {
		err = errDamaged(id, err)
	}
	if err != nil {
		return nil, fmt.Errorf("open the store in %s: %w", path, err)
	}
	s := &store{MemoryStorage: raft.NewMemoryStorage(), disk: d}
	switch err = s.load(); {
	case s.head.Version > storeVersion:
		err = fmt.Errorf("it has format %d and this program reads %d; run a newer shoal", s.head.Version, storeVersion)
	case err != nil:
		err = errDamaged(id, err)
	case s.head.Cluster != cluster || s.head.ID != id:
		err = fmt.Errorf("it belongs to mon.%d of cluster %s, but mon.conf is for mon.%d of cluster %s; put back the matching file",
			s.head.ID, s.head.Cluster, id, cluster)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open the store in %s: %w", path, err), d.close())
	}
	return s, nil
}

func errDamaged(id rados.MonID, cause error) error {
	return fmt.Errorf("it is damaged (%w); leave this monitor stopped, and %s", cause, replaceAdvice(id))
}

func replaceAdvice(id rados.MonID) string {
	return fmt.Sprintf("replace it: run `shoal mon rm %d`, then `shoal mon add` on this host "+
		"(for a cluster's only monitor, see docs/operations.md#a-lone-monitor-is-damaged)", id)
}

func (s *store) load() error {
	b, err := s.disk.get([]byte{keyHead})
	if err == nil {
		err = codec.Unmarshal(b, &s.head)
	}
	if err != nil {
		return fmt.Errorf("head: %w", err)
	}
	h := &s.head
	if err := checkWrites(s.disk.dir, h.Writes); err != nil {
		return err
	}
	var data []byte
	for i := range h.Chunks {
		if b, err = s.disk.get(chunkKey(h.Snapshot, i)); err != nil {
			return fmt.Errorf("snapshot %d: %w", h.Snapshot, err)
		}
		data = append(data, b...)
	}
	snap := new(pb.Snapshot)
	if crc32.Checksum(data, castagnoli) != h.Sum || proto.Unmarshal(data, snap) != nil {
		return fmt.Errorf("snapshot %d fails its checksum", h.Snapshot)
	}
	var entries []*pb.Entry
	for i := h.Snapshot + 1; i <= h.Last; i++ {
		e := new(pb.Entry)
		if b, err = s.disk.get(entryKey(i)); err == nil {
			err = proto.Unmarshal(b, e)
		}
		if err != nil {
			return fmt.Errorf("log entry %d: %w", i, err)
		}
		entries = append(entries, e)
	}
	return errors.Join(
		s.ApplySnapshot(snap),
		s.Append(entries),
		s.SetHardState(&pb.HardState{Term: new(h.Term), Vote: new(h.Vote), Commit: new(h.Commit)}))
}

// save makes a Ready durable. A commit index alone is not worth a flush: Raft
// learns it again.
func (s *store) save(rd *raft.Ready) error {
	if hs := rd.HardState; hs != nil {
		s.head.Term, s.head.Vote, s.head.Commit = hs.GetTerm(), hs.GetVote(), hs.GetCommit()
	}
	if snap := rd.Snapshot; !raft.IsEmptySnap(snap) {
		if err := s.saveSnapshot(snap, snap.GetMetadata().GetIndex()); err != nil {
			return err
		}
		if err := s.ApplySnapshot(snap); err != nil {
			return err
		}
	}
	if !rd.MustSync {
		return nil
	}
	var batch []keyValue
	size := 0
	for _, e := range rd.Entries {
		if size > txnBytes || len(batch) >= txnKeys {
			if err := s.commit(batch); err != nil {
				return err
			}
			batch, size = nil, 0
		}
		b, err := proto.Marshal(e)
		if err != nil {
			return err
		}
		batch, size = append(batch, keyValue{entryKey(e.GetIndex()), b}), size+len(b)
		s.head.Last = e.GetIndex() // This also cuts off a divergent tail.
	}
	if err := s.commit(batch); err != nil {
		return err
	}
	return s.Append(rd.Entries)
}

// commit writes changes together with the head.
func (s *store) commit(changes []keyValue) error {
	s.head.Writes++
	h := s.head
	h.Commit = min(max(h.Commit, h.Snapshot), h.Last)
	b, err := codec.Marshal(&h)
	if err != nil {
		return err
	}
	if err := s.disk.write(append(changes, keyValue{[]byte{keyHead}, b})...); err != nil {
		return err
	}
	return s.disk.dog.run(func() error { return noteWrites(s.disk.dir, h.Writes) })
}

// saveSnapshot replaces the stored snapshot, and ends the log at last.
func (s *store) saveSnapshot(snap *pb.Snapshot, last uint64) error {
	data, err := proto.Marshal(snap)
	if err != nil {
		return err
	}
	index, chunks := snap.GetMetadata().GetIndex(), 0
	for chunk := range slices.Chunk(data, snapChunk) {
		if err := s.disk.write(keyValue{chunkKey(index, chunks), chunk}); err != nil {
			return err
		}
		chunks++
	}
	s.head.Snapshot, s.head.Chunks, s.head.Sum, s.head.Last = index, chunks, crc32.Checksum(data, castagnoli), last
	if err := s.commit(nil); err != nil {
		return err
	}
	return errors.Join(
		s.disk.sweep(keySnapshot, func(key []byte) bool { return keyIndex(key) == index }),
		s.disk.sweep(keyEntry, func(key []byte) bool { return index < keyIndex(key) && keyIndex(key) <= last }))
}

// compact replaces the log up to index with state. The last few entries stay in
// memory, so that a follower that is slightly behind needs no snapshot.
func (s *store) compact(index uint64, group *pb.ConfState, state []byte, keep uint64) error {
	snap, err := s.CreateSnapshot(index, group, state)
	if err != nil {
		return err
	}
	if err := s.saveSnapshot(snap, s.head.Last); err != nil {
		return err
	}
	if err := s.Compact(index - min(index, keep)); !errors.Is(err, raft.ErrCompacted) {
		return err
	}
	return nil
}
