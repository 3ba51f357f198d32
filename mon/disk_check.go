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
	"strings"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
	badgerpb "github.com/dgraph-io/badger/v4/pb"
	"github.com/dgraph-io/badger/v4/table"
	"github.com/dgraph-io/badger/v4/y"
	"google.golang.org/protobuf/proto"

	"github.com/shoal-storage/shoal/internal/conf"
)

var errInUse = errors.New("another monitor is using it; stop that one first")

// badFile says which of a store's files is damaged, and how.
type badFile struct{ file, how string }

func (d badFile) Error() string { return filepath.Base(d.file) + " " + d.how }

// prepareFiles comes before Badger sees a folder. Badger trusts the lengths in its files, and
// panics or exits over a wrong one in goroutines of its own. Its lookups pass over a bad block
// to an older value, and its compactions take one for the end of the table.
func prepareFiles(dir string) error {
	unlock, err := lockStore(dir)
	if err != nil {
		return err
	}
	defer unlock()
	if err := checkTables(dir); err != nil {
		return err
	}
	files, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, f := range files {
		path := filepath.Join(dir, f.Name())
		switch ext := filepath.Ext(path); {
		case ext == ".mem":
			err = prepareWriteAhead(path)
		case ext == ".vlog", f.Name() == "DISCARD", f.Name() == badger.KeyRegistryFileName:
			// With no large values and no encryption these hold nothing, and Badger makes them anew.
			err = os.Remove(path)
		case strings.HasPrefix(f.Name(), conf.TempPrefix): // Half a mergingFile.
			err = os.Remove(path)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkTables checks the manifest and the tables that it names. A kill can leave others, half written.
func checkTables(dir string) error {
	f, err := os.Open(filepath.Join(dir, badger.ManifestFilename))
	if errors.Is(err, fs.ErrNotExist) { // The store is being created.
		return nil
	} else if err != nil {
		return err
	}
	defer f.Close()
	manifest, _, err := badger.ReplayManifestFile(f, 0, badgerOptions(dir, libraryLog{slog.New(slog.DiscardHandler)}))
	if _, ok := errors.AsType[*fs.PathError](err); ok {
		return err
	} else if err != nil {
		return badFile{f.Name(), "is malformed"}
	}
	for id := range manifest.Tables {
		path := table.NewFilename(id, dir)
		switch data, err := os.ReadFile(path); {
		case errors.Is(err, fs.ErrNotExist):
			return badFile{path, "is missing"}
		case err != nil:
			return err
		case !tableIntact(data):
			return badFile{path, "fails its checksum"}
		}
	}
	return nil
}

// tableIntact checks the footer by itself, since Badger exits if that points outside the file.
// A table ends with its index and the index's checksum, each followed by its length.
func tableIntact(data []byte) (intact bool) {
	defer func() { _ = recover() }() // Badger panics over a bad block, or an unknown kind of checksum.
	rest, encoded := cutLast(data)
	_, index := cutLast(rest)
	var sum badgerpb.Checksum
	if len(index) == 0 || proto.Unmarshal(encoded, &sum) != nil || y.VerifyChecksum(index, &sum) != nil {
		return false
	}
	t, err := table.OpenInMemoryTable(data, 0, &table.Options{ChkMode: options.OnBlockRead})
	return err == nil && t.VerifyChecksum() == nil
}

// cutLast splits off a field that is followed by its length. Both are nil if it does not fit.
func cutLast(b []byte) (rest, field []byte) {
	end := len(b) - 4
	if end < 0 || int64(binary.BigEndian.Uint32(b[end:])) > int64(end) {
		return nil, nil
	}
	start := end - int(binary.BigEndian.Uint32(b[end:]))
	return b[:start], b[start:end]
}

// A write-ahead file starts with the u64 id of an encryption key, and a nonce. A record is two bytes of
// flags; the key's length, the value's and an expiry, as varints; the key, the value and a CRC32C.
const writeAheadHeader = 20

// prepareWriteAhead refuses what no crash can leave, and Badger would stumble over or allocate
// gigabytes for. Other damage ends the log, as a torn write does, and is for writesFile to reveal.
func prepareWriteAhead(path string) error {
	data, err := os.ReadFile(path)
	switch {
	case err != nil:
		return err
	case len(data) <= writeAheadHeader: // A kill can leave it empty, which fails an Open.
		return os.Remove(path)
	case binary.BigEndian.Uint64(data) != 0:
		return badFile{path, "has a malformed header"}
	}
	for at := writeAheadHeader; ; {
		end, payload := at+2, 0
		for range 3 { // Nothing expires, so that field is 0.
			n, width := binary.Uvarint(data[min(end, len(data)):])
			if width < 0 || n >= valueThreshold {
				return badFile{path, fmt.Sprintf("has a malformed record at byte %d", at)}
			}
			end, payload = end+width, payload+int(n)
		}
		if end += payload; end+4 > len(data) || crc32.Checksum(data[at:end], castagnoli) != binary.BigEndian.Uint32(data[end:]) {
			return nil
		}
		at = end + 4
	}
}
