package backup

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"
)

// storedBackup is as format 1 writes it. A change here is a change of the format.
const storedBackup = `{"id":"20260102-030405-0a0b0c0d","started":"2026-01-02T03:04:05Z",` +
	`"image":{"cluster":"c","id":"0123456789abcdef0123","pool":"vms","name":"disk"},` +
	`"snapshot":{"id":7,"name":"monday","size":4096,"created":"2026-01-02T03:04:00Z","own":true},` +
	`"chain":[{"id":"20260102-030405-0a0b0c0d","bytes":50,"pieces":1,"sha256":"e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"}]}`

func sealed(body []byte) []byte {
	return []byte(`{"format":1,"sha256":"` + sumOf(body) + `","backup":` + string(body) + `}`)
}

func TestTheStoredManifest(t *testing.T) {
	text := sealed([]byte(storedBackup))
	m, err := decodeManifest(text)
	must(t, err)
	if again, err := m.encode(); err != nil || !bytes.Equal(again, text) {
		t.Errorf("it is written as %s, %v", again, err)
	}
	for i := range text {
		rotten := bytes.Clone(text)
		rotten[i] ^= 1
		for _, bad := range [][]byte{text[:i], rotten} {
			if _, err := decodeManifest(bad); err == nil {
				t.Errorf("%s is accepted", bad)
			}
		}
	}

	// JSON escapes these, and must do so alike within the checksum and around it.
	m.Image.Name = "<a&b>\u2028"
	text, err = m.encode()
	must(t, err)
	if again, err := decodeManifest(text); err != nil || !reflect.DeepEqual(again, m) {
		t.Errorf("it comes back as %+v, %v", again, err)
	}
}

func FuzzManifest(f *testing.F) {
	f.Add([]byte(storedBackup))
	f.Add(sealed([]byte(storedBackup)))
	f.Add([]byte(`{"chain":[]}`))
	f.Fuzz(func(t *testing.T, b []byte) {
		for _, text := range [][]byte{b, sealed(b)} {
			m, err := decodeManifest(text)
			if err != nil {
				continue
			}
			if !json.Valid(text) || m.Bytes() < m.Added().Bytes || m.Base() == m.ID {
				t.Fatalf("%+v is accepted", m)
			}
			for _, l := range m.Chain {
				at := ref{m.Image.ID, l.ID}
				if p, ok := parsePiece(object{key: at.piece(0, l.SHA256)}); !ok || p.ref != at || !recordKey.MatchString(at.key(manifests)) {
					t.Fatalf("%+v leads out of its folder", at)
				}
			}
		}
	})
}

func FuzzPieceKey(f *testing.F) {
	f.Add(ref{strings.Repeat("a", 20), newID(time.Time{})}.piece(12, sumOf(nil)))
	f.Fuzz(func(t *testing.T, key string) {
		if p, ok := parsePiece(object{key: key}); ok && p.piece(p.index, p.sum) != key {
			t.Fatalf("%q is taken for %+v", key, p)
		}
	})
}
