package s3

import (
	"github.com/shoal-storage/shoal/internal/s3/catalog"
	"github.com/shoal-storage/shoal/internal/s3/checksum"
)

// storedChecksum words a checksum for the catalog, in the terms that responses use.
func storedChecksum(s checksum.Sum) catalog.Checksum {
	if s.Algorithm == checksum.None {
		return catalog.Checksum{}
	}
	return catalog.Checksum{Algorithm: s.Algorithm.String(), Type: string(s.Type()), Value: s.String()}
}

// requestedAlgorithm reads x-amz-checksum-algorithm, which asks the gateway to compute a checksum.
func (x *exchange) requestedAlgorithm() (checksum.Algorithm, error) {
	a, err := checksum.ParseAlgorithm(x.header("X-Amz-Checksum-Algorithm"))
	if err != nil {
		return a, badChecksum(err)
	}
	return a, nil
}

func (x *exchange) setChecksum(c catalog.Checksum) {
	if c.Algorithm != "" && c.Value != "" {
		x.w.Header().Set("X-Amz-Checksum-"+c.Algorithm, c.Value)
		x.set("X-Amz-Checksum-Type", c.Type)
	}
}

func (d *document) checksum(c catalog.Checksum) {
	if c.Algorithm != "" && c.Value != "" {
		d.text("Checksum"+c.Algorithm, c.Value)
		d.optional("ChecksumType", c.Type)
	}
}

// ofPart leaves the type out, which only whole objects have.
func ofPart(algorithm, value string) catalog.Checksum {
	return catalog.Checksum{Algorithm: algorithm, Value: value}
}
