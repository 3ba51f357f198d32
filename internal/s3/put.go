package s3

import (
	"net/http"

	"github.com/shoal-storage/shoal/internal/s3/catalog"
	"github.com/shoal-storage/shoal/internal/s3/checksum"
	"github.com/shoal-storage/shoal/internal/s3/sigv4"
)

// payload is a request's body as a catalog.Body. The catalog reads it straight into the buffers that it sends.
type payload struct{ *sigv4.Payload }

func (p payload) Finish() (catalog.Digest, error) {
	digests, err := p.Payload.Finish()
	return catalog.Digest{MD5: digests.MD5, Checksum: storedChecksum(digests.Checksum)}, err
}

// openPayload reads nothing yet. Unless algorithm is None, the body gets that checksum and no other.
func (x *exchange) openPayload(algorithm checksum.Algorithm) (catalog.Body, error) {
	p, err := x.signed.Payload(sigv4.BodyOptions{Algorithm: algorithm})
	if err != nil {
		return nil, err
	}
	if algorithm != checksum.None && p.Algorithm() != algorithm {
		return nil, invalidRequest.with("The checksum is %s, but x-amz-checksum-algorithm asked for %s.", p.Algorithm(), algorithm)
	}
	return payload{p}, nil
}

func putObject(x *exchange) error {
	attrs, err := x.readAttrs()
	if err != nil {
		return err
	}
	algorithm, err := x.requestedAlgorithm()
	if err != nil {
		return err
	}
	body, err := x.openPayload(algorithm)
	if err != nil {
		return err
	}
	stored, err := x.bucket.Put(x.ctx, x.address.key, body, attrs, writeCondition(x.in.Header))
	if err != nil {
		return err
	}
	x.set("ETag", quote(stored.ETag))
	x.setChecksum(stored.Checksum)
	return x.done(http.StatusOK)
}
