// Package textfile reads the small files that users write, such as keys and certificates.
package textfile

import (
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxSize = 16 << 20

// Read returns the first 16 MiB of a file. One with a byte-order mark comes as plain UTF-8.
func Read(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(transform.NewReader(io.LimitReader(f, maxSize), unicode.BOMOverride(transform.Nop)))
}
