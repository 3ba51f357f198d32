package sigv4

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"errors"
	"hash"
	"io"
	"strconv"
	"strings"
)

// framingBuffer holds any chunk header, and the whole trailer. It is small so that reads of data
// go past it, straight into the caller's buffer.
const framingBuffer = 512

// chunkReader decodes aws-chunked: chunks of the form SIZE[;chunk-signature=HEX] CRLF DATA CRLF,
// then the header of an empty chunk, then trailers.
//
// It hands out a chunk's data before it can check the signature, since a chunk may be as large as
// the body. Nothing that it returned may be trusted until end succeeds.
type chunkReader struct {
	in        *bufio.Reader
	chain     *chain    // Nil if chunks are not signed.
	hash      hash.Hash // Of the current chunk, if they are.
	signature digest    // What the current chunk claims.
	scratch   digest
	started   bool
	left      int64 // Of the current chunk.
	unclaimed int64 // Of the declared size, beyond the current chunk.
}

func newChunkReader(body io.Reader, size int64, chain *chain) *chunkReader {
	c := &chunkReader{in: bufio.NewReaderSize(body, framingBuffer), chain: chain, unclaimed: size}
	if chain != nil {
		c.hash = sha256.New()
	}
	return c
}

func badChunk() *Error {
	return badRequest("IncompleteBody", "The body is not in the aws-chunked encoding, or a chunk is not of its declared size.")
}

func badTrailer(reason string) *Error {
	return badRequest("MalformedTrailerError", "The trailer of the body is malformed: %s.", reason)
}

// Read must not be called once the declared size has been read.
func (c *chunkReader) Read(p []byte) (int, error) {
	if c.left == 0 {
		if err := c.next(); err != nil {
			return 0, err
		}
		if c.left == 0 {
			return 0, shortBody()
		}
	}
	n, err := c.in.Read(p[:min(int64(len(p)), c.left)])
	c.left -= int64(n)
	if c.chain != nil {
		c.hash.Write(p[:n])
	}
	return n, err
}

// next closes the chunk that has been read, and opens the one after it.
func (c *chunkReader) next() error {
	if c.started {
		if line, err := c.line(); err != nil {
			return err
		} else if len(line) > 0 {
			return badChunk()
		}
		if err := c.checkSignature(); err != nil {
			return err
		}
	}
	c.started = true

	line, err := c.line()
	if err != nil {
		return err
	}
	if c.chain != nil {
		var signature []byte
		var ok bool
		line, signature, _ = bytes.Cut(line, []byte(";chunk-signature="))
		if c.signature, ok = parseDigest(signature); !ok {
			return badChunk()
		}
	}
	size, err := strconv.ParseUint(string(line), 16, 63)
	if err != nil {
		return badChunk()
	}
	if int64(size) > c.unclaimed {
		return longBody()
	}
	c.left = int64(size)
	c.unclaimed -= c.left
	return nil
}

func (c *chunkReader) line() ([]byte, error) {
	line, err := c.in.ReadSlice('\n')
	if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
		return nil, err
	}
	line, ok := bytes.CutSuffix(line, []byte("\r\n"))
	if !ok {
		return nil, badChunk()
	}
	return line, nil
}

func (c *chunkReader) checkSignature() error {
	if c.chain == nil {
		return nil
	}
	c.hash.Sum(c.scratch[:0])
	c.hash.Reset()
	if !c.chain.chunk(c.signature, c.scratch) {
		return mismatch("chunk")
	}
	return nil
}

// end reads all that follows the data, and returns the value of the declared trailer. If none was
// declared, trailer is empty. signedTrailer says whether a signature follows it.
func (c *chunkReader) end(trailer string, signedTrailer bool) (value string, err error) {
	if err := c.next(); err != nil {
		return "", err
	}
	if err := c.checkSignature(); err != nil {
		return "", err
	}
	rest, err := c.in.Peek(framingBuffer)
	if err == nil {
		return "", badTrailer("it is too long")
	} else if err != io.EOF {
		return "", err
	}

	// Clients differ in their line ends and blank lines here, so only the fields count.
	var signature string
	for line := range strings.Lines(string(rest)) {
		name, text, _ := strings.Cut(strings.TrimSpace(line), ":")
		text = strings.TrimSpace(text)
		switch {
		case name == "" && text == "":
		case trailer != "" && value == "" && strings.EqualFold(name, trailer):
			value = text
		case signedTrailer && signature == "" && strings.EqualFold(name, "x-amz-trailer-signature"):
			signature = text
		default:
			return "", badTrailer("it has a field that x-amz-trailer does not declare")
		}
	}
	var signedText string
	if trailer != "" {
		if trailer = strings.ToLower(trailer); value == "" {
			return "", badTrailer("it lacks " + trailer)
		}
		signedText = trailer + ":" + value + "\n"
	}
	if !bytes.HasSuffix(rest, []byte("\r\n")) {
		return "", shortBody()
	}
	if signedTrailer {
		claimed, ok := parseDigest([]byte(signature))
		if !ok || !c.chain.trailer(claimed, sha256.Sum256([]byte(signedText))) {
			return "", mismatch("trailer")
		}
	}
	return value, nil
}
