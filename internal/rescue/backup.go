// Package rescue backs the monitors up, and rebuilds them once their quorum is
// lost for good.
package rescue

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/control"
	"github.com/shoal-storage/shoal/internal/formats"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

// A backup file is backupMagic, a format byte, a control.Backup in msgpack, and
// the SHA-256 of all that.
const (
	backupMagic = "shoal monitor backup\n"
	// BackupFormat is the newest that this program reads, and the one that it writes.
	BackupFormat = formats.Backup
	maxBackup    = wire.MaxData
)

// patience bounds the wait for one daemon.
const patience = 10 * time.Second

// EncodeBackup returns the bytes of a backup file.
func EncodeBackup(b control.Backup) ([]byte, error) {
	body, err := codec.Marshal(&b)
	if err != nil {
		return nil, err
	}
	data := slices.Concat([]byte(backupMagic), []byte{BackupFormat}, body)
	sum := sha256.Sum256(data)
	return append(data, sum[:]...), nil
}

// IsBackup reports whether r starts as a backup file does.
func IsBackup(r io.Reader) bool {
	start := make([]byte, len(backupMagic))
	_, err := io.ReadFull(r, start)
	return err == nil && string(start) == backupMagic
}

// ReadBackup reverses EncodeBackup.
func ReadBackup(r io.Reader) (b control.Backup, err error) {
	data, err := io.ReadAll(io.LimitReader(r, maxBackup))
	if err != nil {
		return b, err
	}
	start, end := len(backupMagic)+1, len(data)-sha256.Size
	switch {
	case !bytes.HasPrefix(data, []byte(backupMagic[:len(backupMagic)-1])):
		return b, errors.New("it is not a backup of the monitors; `shoal mon backup FILE` makes one")
	case end > start && data[start-2] == '\n' && data[start-1] > BackupFormat:
		return b, fmt.Errorf("it has format %d and this program reads %d; run a newer shoal", data[start-1], BackupFormat)
	case end <= start || sha256.Sum256(data[:end]) != [sha256.Size]byte(data[end:]):
		return b, errors.New("it is cut short or damaged, as happens if it is copied as text; use another copy")
	}
	err = codec.Unmarshal(data[start:end], &b)
	return b, err
}

// Survivor is the state of a monitor that answered.
type Survivor struct {
	ID rados.MonID
	control.Backup
}

// Fetch asks the monitors at some addresses for their states, and returns the
// newest. With current, only a leader's counts.
func Fetch(ctx context.Context, addrs []string, keys *auth.Keys, current bool) (best Survivor, _ error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	found, errs := make([]Survivor, len(addrs)), make([]error, len(addrs))
	var wg sync.WaitGroup
	for i, addr := range addrs {
		wg.Go(func() {
			b, who, err := control.Ask(ctx, addr, keys, auth.AnyMon(), control.BackupCall, control.Take{Current: current})
			if found[i], errs[i] = (Survivor{rados.MonID(who.ID), b}), err; err == nil && current {
				cancel()
			}
		})
	}
	wg.Wait()
	for i, s := range found {
		if errs[i] == nil && (s.Term > best.Term || s.Term == best.Term && s.Index > best.Index) {
			best = s
		}
	}
	if best.State == nil {
		return best, fmt.Errorf("no monitor gave its state: %w", errors.Join(errs...))
	}
	return best, nil
}
