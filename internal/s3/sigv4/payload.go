package sigv4

import (
	"bytes"
	"crypto/md5"
	"hash"
	"io"

	"github.com/shoal-storage/shoal/internal/s3/checksum"
)

// Digests describe a body that has passed every check.
type Digests struct {
	MD5      [md5.Size]byte
	Checksum checksum.Sum // Zero if neither the client nor the caller named an algorithm.
}

// Payload reads the data of a request's body, in constant memory. The data may be forged or
// damaged until Finish succeeds, so nothing may be committed before that.
type Payload struct {
	declared
	body   io.Reader
	chunks *chunkReader // Nil unless the body is aws-chunked. Then it is body too.
	read   int64

	md5, sha256, checksum hash.Hash // The last two may be nil.

	digests Digests
	err     error // Final. It is io.EOF once every check has passed.
}

// Size is the length of the data, without the framing of chunks.
func (p *Payload) Size() int64 { return p.size }

// Algorithm is that of the checksum which Finish will return, or None.
func (p *Payload) Algorithm() checksum.Algorithm { return p.algorithm }

// Read returns at most Size bytes in all. It returns io.EOF only if Finish would succeed.
func (p *Payload) Read(b []byte) (int, error) {
	if p.err == nil && p.read == p.size {
		p.conclude()
	}
	if p.err != nil || len(b) == 0 {
		return 0, p.err
	}
	if p.size >= 0 {
		b = b[:min(int64(len(b)), p.size-p.read)]
	}
	n, err := p.body.Read(b)
	p.read += int64(n)
	for _, h := range [...]hash.Hash{p.md5, p.sha256, p.checksum} {
		if h != nil {
			h.Write(b[:n])
		}
	}
	if err == io.EOF && p.size < 0 {
		p.size = p.read
	}
	if err != nil && (err != io.EOF || p.read < p.size) {
		p.err = readError(err)
	}
	return n, p.err
}

// Finish is for after Size bytes have been read. It reads what follows them, and fails if the body
// is shorter or longer than declared, or if any signature or checksum is wrong or missing. Further
// calls give the same result.
func (p *Payload) Finish() (Digests, error) {
	if p.err == nil {
		p.conclude()
	}
	if p.err != io.EOF {
		return Digests{}, p.err
	}
	return p.digests, nil
}

func (p *Payload) conclude() {
	if err := p.readEnd(); err != nil {
		p.err = readError(err)
	} else if p.err = p.compare(); p.err == nil {
		p.err = io.EOF
	}
}

func (p *Payload) readEnd() error {
	if p.read != p.size {
		return shortBody()
	}
	if p.chunks == nil {
		var spare [1]byte
		if _, err := io.ReadFull(p.body, spare[:]); err == nil {
			return longBody()
		} else if err != io.EOF {
			return err
		}
		return nil
	}
	value, err := p.chunks.end(p.trailer.Header(), p.form == signedChunksTrailer)
	if err != nil || p.trailer == checksum.None {
		return err
	}
	if p.wantChecksum, err = checksum.Parse(p.trailer, value); err != nil {
		return checksumError(err)
	}
	return nil
}

func (p *Payload) compare() error {
	if p.sha256 != nil && !bytes.Equal(p.sha256.Sum(nil), p.wantSHA256[:]) {
		return badRequest("XAmzContentSHA256Mismatch", "The body does not match x-amz-content-sha256.")
	}
	p.md5.Sum(p.digests.MD5[:0])
	if p.wantMD5 != nil && !bytes.Equal(p.digests.MD5[:], p.wantMD5) {
		return badRequest("BadDigest", "The body does not match Content-MD5.")
	}
	switch {
	case p.checksum != nil:
		p.digests.Checksum = checksum.Sum{Algorithm: p.algorithm, Value: p.checksum.Sum(nil)}
	case p.algorithm == checksum.SHA256:
		p.digests.Checksum = checksum.Sum{Algorithm: p.algorithm, Value: p.wantSHA256[:]}
	}
	if p.wantChecksum.Algorithm != checksum.None && !p.digests.Checksum.Matches(p.wantChecksum) {
		return badRequest("BadDigest", "The body does not match its %s checksum.", p.algorithm)
	}
	return nil
}
