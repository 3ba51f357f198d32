// Package conf reads and writes the TOML files that tell clients and daemons
// who they are and where their cluster is.
package conf

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
)

const maxFile = 1 << 20

// missingError says that there is no file to read.
type missingError struct{ message string }

func (e *missingError) Error() string { return e.message }
func (e *missingError) Unwrap() error { return fs.ErrNotExist }

// load parses the file at path. advice follows the error if there is none.
func load(path, advice string) (*document, error) {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, &missingError{fmt.Sprintf("%s does not exist; %s", path, advice)}
	}
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxFile+1))
	if err != nil {
		return nil, err
	}
	return parse(path, data)
}

// cleanText undoes what editors and shells do to text files. It keeps the
// numbers of the lines.
func cleanText(data []byte) (string, error) {
	if len(data) > maxFile {
		return "", errors.New("it is larger than 1 MiB, so it is not a conf file")
	}
	if order, ok := utf16Order(data); ok {
		var err error
		if data, err = unicode.UTF16(order, unicode.UseBOM).NewDecoder().Bytes(data); err != nil {
			return "", err
		}
	}
	if bytes.IndexByte(data, 0) >= 0 {
		return "", errors.New("it is not text in UTF-8 or UTF-16")
	}
	text := strings.TrimRight(strings.TrimLeft(string(data), "\ufeff"), "\x1a")
	text = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(text)

	var clean strings.Builder
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		// In a comment any guess at a legacy encoding will do. In a value a
		// wrong one could name another file, so the parser refuses that.
		if strings.HasPrefix(line, "#") && !utf8.ValidString(line) {
			line, _ = charmap.Windows1252.NewDecoder().String(line) // Every byte decodes.
		}
		clean.WriteString(line + "\n")
	}
	return clean.String(), nil
}

// utf16Order recognises UTF-16 by its mark, or by a first character in ASCII.
func utf16Order(data []byte) (unicode.Endianness, bool) {
	switch {
	case len(data) < 2:
	case data[0] == 0xff && data[1] == 0xfe, data[0] != 0 && data[1] == 0:
		return unicode.LittleEndian, true
	case data[0] == 0xfe && data[1] == 0xff, data[0] == 0 && data[1] != 0:
		return unicode.BigEndian, true
	}
	return unicode.BigEndian, false
}

// WriteFile replaces path durably and in one step, with a file that only its
// owner can read.
func WriteFile(path string, data []byte) error {
	dir := filepath.Dir(path)
	f, err := os.CreateTemp(dir, TempPrefix+"*")
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	_, err = f.Write(data)
	if err = errors.Join(err, keepOwner(f, path), f.Sync(), f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		_ = os.Remove(f.Name())
		return fmt.Errorf("write %s: %w", path, err)
	}
	return SyncDir(dir)
}

// TempPrefix starts the name of what an interrupted write can leave in a folder.
const TempPrefix = ".shoal-conf-"

// SyncDir makes the entries of a folder durable.
func SyncDir(dir string) error {
	if runtime.GOOS == "windows" { // It cannot flush a folder.
		return nil
	}
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
