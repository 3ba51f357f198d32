package mon

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
)

// writesFile, in the store's folder, repeats the head's count of writes. Badger
// takes damage for the end of its log, and then shows an older state without a
// word. The file follows the head and is never flushed, so it may lag but cannot lead.
const writesFile = "WRITES"

func encodeWrites(n uint64) []byte {
	b := binary.BigEndian.AppendUint64(nil, n)
	return binary.BigEndian.AppendUint32(b, crc32.Checksum(b, castagnoli))
}

func noteWrites(dir string, n uint64) error {
	f, err := os.OpenFile(filepath.Join(dir, writesFile), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(encodeWrites(n))
	return errors.Join(err, f.Close())
}

// checkWrites fails if the store is known to have had more than n writes.
func checkWrites(dir string, n uint64) error {
	b, err := os.ReadFile(filepath.Join(dir, writesFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if len(b) >= 8 {
		if noted := binary.BigEndian.Uint64(b); noted > n && string(b) == string(encodeWrites(noted)) {
			return fmt.Errorf("it has lost its last %d writes", noted-n)
		}
	}
	return nil
}
