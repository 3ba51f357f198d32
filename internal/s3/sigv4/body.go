package sigv4

import (
	"crypto/md5"
	"crypto/sha256"
	"encoding/base64"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/shoal-storage/shoal/internal/s3/checksum"
)

// The values of x-amz-content-sha256 other than a hash.
const (
	unsignedPayload       = "UNSIGNED-PAYLOAD"
	signedChunks          = "STREAMING-AWS4-HMAC-SHA256-PAYLOAD"
	signedChunksTrailer   = "STREAMING-AWS4-HMAC-SHA256-PAYLOAD-TRAILER"
	unsignedChunksTrailer = "STREAMING-UNSIGNED-PAYLOAD-TRAILER"
)

// BodyOptions adapt the checks of a body to the operation.
type BodyOptions struct {
	// Algorithm is computed if the client names none, as for a part of an upload that has one.
	// A client may name another: see Payload.Algorithm.
	Algorithm checksum.Algorithm
	// IgnoreChecksumHeader is for CompleteMultipartUpload, where x-amz-checksum-* describes the
	// object and not the body.
	IgnoreChecksumHeader bool
}

// Payload opens the body, which must have a declared length. It reads nothing, so a client that
// waits for "100 Continue" can still be refused cheaply. A body can be opened once.
func (r *Request) Payload(opts BodyOptions) (*Payload, error) {
	p, err := r.open(opts)
	if err == nil && p.size < 0 {
		return nil, missingLength("Content-Length")
	}
	return p, err
}

// ReadAll returns a body of at most limit bytes, such as an XML document, after every check.
func (r *Request) ReadAll(limit int64, opts BodyOptions) ([]byte, error) {
	p, err := r.open(opts)
	if err != nil {
		return nil, err
	}
	if p.size <= limit {
		data, err := io.ReadAll(io.LimitReader(p, limit+1))
		if err != nil {
			return nil, err
		}
		if int64(len(data)) <= limit {
			return data, nil
		}
	}
	return nil, badRequest("MaxMessageLengthExceeded", "The body of this request may have at most %d bytes.", limit)
}

func (r *Request) open(opts BodyOptions) (*Payload, error) {
	p := &Payload{declared: declared{form: r.payloadHash}, body: r.http.Body, md5: md5.New()}
	if p.body == nil {
		p.body = http.NoBody
	}
	if err := p.readSize(r.http); err != nil {
		return nil, err
	}
	if err := p.readChecksums(r, opts); err != nil {
		return nil, err
	}
	switch p.form {
	case unsignedPayload:
	case unsignedChunksTrailer:
		p.chunks = newChunkReader(p.body, p.size, nil)
	case signedChunks, signedChunksTrailer:
		if r.chain.key == nil {
			return nil, badRequest("InvalidRequest", "Only a request with a signature of Version 4 can have signed chunks.")
		}
		p.chunks = newChunkReader(p.body, p.size, &r.chain)
	default:
		var ok bool
		if p.wantSHA256, ok = parseDigest([]byte(p.form)); !ok {
			return nil, badRequest("InvalidArgument", "x-amz-content-sha256 must be a SHA-256 in hex, %s, %s, %s or %s.",
				unsignedPayload, signedChunks, signedChunksTrailer, unsignedChunksTrailer)
		}
		p.sha256 = sha256.New()
	}
	if p.chunks != nil {
		p.body = p.chunks
	}
	// One pass of SHA-256 serves both the signature and the checksum.
	if p.algorithm != checksum.None && (p.algorithm != checksum.SHA256 || p.sha256 == nil) {
		p.checksum = p.algorithm.New()
	}
	return p, nil
}

// declared is what the headers say about the body.
type declared struct {
	form         string // x-amz-content-sha256.
	size         int64  // Negative while unknown, which only ReadAll allows.
	algorithm    checksum.Algorithm
	trailer      checksum.Algorithm // None, or algorithm.
	wantSHA256   digest
	wantMD5      []byte
	wantChecksum checksum.Sum
}

func missingLength(header string) *Error {
	return &Error{Code: "MissingContentLength", Status: http.StatusLengthRequired, Message: "The request needs the header " + header + "."}
}

func (d *declared) readSize(r *http.Request) error {
	chunked := strings.HasPrefix(d.form, "STREAMING-")
	text := r.Header.Get("X-Amz-Decoded-Content-Length")
	if text == "" {
		if chunked {
			return missingLength("x-amz-decoded-content-length")
		}
		d.size = r.ContentLength
		return nil
	}
	size, err := strconv.ParseUint(text, 10, 63)
	if err != nil {
		return badRequest("InvalidArgument", "x-amz-decoded-content-length is not a length.")
	}
	d.size = int64(size)
	if !chunked && r.ContentLength >= 0 && r.ContentLength != d.size {
		// To go on would store the framing of chunks as data.
		return badRequest("InvalidRequest", "The body has a decoded length, but x-amz-content-sha256 does not say that it is in chunks.")
	}
	return nil
}

func (d *declared) readChecksums(r *Request, opts BodyOptions) (err error) {
	h := r.http.Header
	if values, ok := h["Content-Md5"]; ok {
		d.wantMD5, err = base64.StdEncoding.DecodeString(strings.Join(values, ","))
		if err != nil || len(d.wantMD5) != md5.Size {
			return badRequest("InvalidDigest", "Content-MD5 is not an MD5 in base64.")
		}
	}
	if !opts.IgnoreChecksumHeader {
		if d.wantChecksum, err = checksum.FromHeader(h); err != nil {
			return checksumError(err)
		}
		d.algorithm = d.wantChecksum.Algorithm
	}
	if name := strings.Join(h["X-Amz-Trailer"], ","); name != "" {
		if d.algorithm != checksum.None || strings.Contains(name, ",") {
			return badRequest("InvalidRequest", "A request may have only one x-amz-checksum header or trailer.")
		}
		if d.trailer, err = checksum.ForHeader(name); err != nil {
			return checksumError(err)
		}
		if d.trailer == checksum.None {
			return badRequest("InvalidRequest", "x-amz-trailer must name a checksum.")
		}
		if d.form != signedChunksTrailer && d.form != unsignedChunksTrailer {
			return badRequest("InvalidRequest", "The request declares a trailer, but x-amz-content-sha256 names a form without one.")
		}
		d.algorithm = d.trailer
	}
	if d.algorithm == checksum.None && !opts.IgnoreChecksumHeader {
		if d.algorithm, err = checksum.ParseAlgorithm(h.Get("X-Amz-Sdk-Checksum-Algorithm")); err != nil {
			return checksumError(err)
		}
		// A presigner can name the algorithm, but has no body to compute it from.
		if d.algorithm != checksum.None && !r.presigned {
			return badRequest("InvalidRequest", "x-amz-sdk-checksum-algorithm is set, but there is no x-amz-checksum header or trailer.")
		}
	}
	if d.algorithm == checksum.None {
		d.algorithm = opts.Algorithm
	}
	return nil
}
