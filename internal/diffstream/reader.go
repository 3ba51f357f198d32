package diffstream

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
)

// ErrInvalid is matched by every error that is the stream's fault.
var ErrInvalid = errors.New("the diff is truncated or malformed")

type invalidError string

func (e invalidError) Error() string { return string(e) }
func (invalidError) Unwrap() error   { return ErrInvalid }

const maxName = 4096

// Record is a change. Unless Zero is set, its bytes come from Reader.ReadData.
type Record struct {
	Offset, Length int64
	Zero           bool
}

// Reader reads a stream of version 1 or 2 in constant memory. It cannot be used after an error.
type Reader struct {
	Header

	in     *bufio.Reader
	seeker io.ReadSeeker // Under in, if skipped bytes need not be read.
	v2     bool
	pos    int64 // Bytes consumed.
	start  int64 // Where the current record begins.
	unread int64 // Of the current record's data.
}

// NewReader reads the header of a stream.
func NewReader(src io.Reader) (*Reader, error) {
	r := &Reader{in: bufio.NewReaderSize(src, bufferSize)}
	if err := r.banner(); err != nil {
		return nil, err
	}
	if err := r.header(); err != nil {
		return nil, err
	}
	return r, nil
}

// Check finds what a Reader would, but seeks past the data. It moves src's offset.
func Check(src io.ReadSeeker) error {
	r, err := NewReader(src)
	if err != nil {
		return err
	}
	for r.seeker = src; err == nil; {
		_, err = r.Next()
	}
	if err == io.EOF {
		return nil
	}
	return err
}

func (r *Reader) banner() error {
	peeked, err := r.in.Peek(len(bannerV1))
	if err != nil && err != io.EOF {
		return err
	}
	switch text := string(peeked); {
	case text == bannerV1 || text == bannerV2:
		r.v2 = text == bannerV2
		return r.skip(int64(len(text)))
	case text == "":
		return invalidError("the diff is empty")
	case strings.HasPrefix(bannerV1, text) || strings.HasPrefix(bannerV2, text):
		r.pos = int64(len(text))
		return r.ended(io.EOF)
	case text == "rbd diff v1\r" || strings.HasPrefix(text, "\xff\xfer\x00b\x00d\x00") || strings.HasPrefix(text, "\xef\xbb\xbfrbd diff"):
		return invalidError("the diff has been converted as if it were text, by a terminal (ssh -t), a shell's redirection or an editor")
	case strings.HasPrefix(text, "rbd diff v"):
		return invalidError(fmt.Sprintf("the diff starts with %q, and only versions 1 and 2 are known", text))
	default:
		return invalidError(fmt.Sprintf("this is not a diff: it starts with %q, not %q", text, bannerV1))
	}
}

func (r *Reader) header() error {
	var seen [256]bool
	for {
		next, err := r.in.Peek(1)
		if err != nil {
			return r.ended(err)
		}
		if tag := next[0]; tag == tagWrite || tag == tagZero || tag == tagEnd {
			if r.start = r.pos; !seen[tagSize] {
				return r.malformed("the image's size has not been given")
			}
			return nil
		}
		tag, length, err := r.open()
		if err != nil {
			return err
		}
		switch {
		case seen[tag]:
			err = r.malformed("there is a second %q record", tag)
		case tag == tagFrom:
			r.From, err = r.name(length)
		case tag == tagTo:
			r.To, err = r.name(length)
		case tag == tagSize:
			if err = r.hasLength(length, 8); err == nil {
				r.Size, err = r.number()
			}
		default:
			err = r.unknown(tag, length)
		}
		if err != nil {
			return err
		}
		seen[tag] = isHeader(tag)
	}
}

func isHeader(tag byte) bool { return tag == tagFrom || tag == tagTo || tag == tagSize }

// Next returns the next change, which lies within the header's size. Changes may
// overlap, and then the later one holds. It returns io.EOF once the stream has
// proved whole and nothing follows it.
func (r *Reader) Next() (Record, error) {
	if err := r.skip(r.unread); err != nil {
		return Record{}, err
	}
	for r.unread = 0; ; {
		tag, length, err := r.open()
		switch {
		case err != nil:
		case tag == tagWrite || tag == tagZero:
			return r.change(tag, length)
		case tag == tagEnd:
			if _, err = r.in.Peek(1); err == nil {
				err = r.malformed("more follows its end; if these are several diffs, import one at a time")
			}
		case isHeader(tag):
			err = r.malformed("a %q record follows the first change", tag)
		default:
			err = r.unknown(tag, length)
		}
		if err != nil {
			return Record{}, err
		}
	}
}

func (r *Reader) change(tag byte, length int64) (rec Record, err error) {
	if rec.Offset, err = r.number(); err != nil {
		return Record{}, err
	}
	if rec.Length, err = r.number(); err != nil {
		return Record{}, err
	}
	if rec.Offset > r.Size || rec.Length > r.Size-rec.Offset {
		return Record{}, r.malformed("%d bytes at offset %d are not within the image's size of %d", rec.Length, rec.Offset, r.Size)
	}
	if rec.Zero = tag == tagZero; !rec.Zero {
		r.unread = rec.Length
	}
	return rec, r.hasLength(length, 16+r.unread)
}

// ReadData fills b with the next bytes of the current record, which must have that many left.
func (r *Reader) ReadData(b []byte) error {
	if r.unread -= int64(len(b)); r.unread < 0 {
		panic("diffstream: read past the end of a record")
	}
	return r.fill(b)
}

// open starts a record. Only version 2 gives a length.
func (r *Reader) open() (tag byte, length int64, err error) {
	r.start = r.pos
	if tag, err = r.in.ReadByte(); err != nil {
		return 0, 0, r.ended(err)
	}
	if r.pos++; r.v2 && tag != tagEnd {
		length, err = r.number()
	}
	return tag, length, err
}

func (r *Reader) hasLength(stated, actual int64) error {
	if r.v2 && stated != actual {
		return r.malformed("a record of %d bytes claims to have %d", actual, stated)
	}
	return nil
}

// unknown skips a record where that is possible. One such says whether a
// snapshot is protected, and here every snapshot is.
func (r *Reader) unknown(tag byte, length int64) error {
	if !r.v2 {
		return r.malformed("%#02x is not the tag of a record", tag)
	}
	// Ceph 16 states 8 bytes for this record, and writes one.
	if tag == 'p' && length == 8 {
		length = 1
	}
	return r.skip(length)
}

func (r *Reader) name(length int64) (string, error) {
	var size [4]byte
	if err := r.fill(size[:]); err != nil {
		return "", err
	}
	n := int64(le.Uint32(size[:]))
	if n == 0 || n > maxName {
		return "", r.malformed("a snapshot's name has %d bytes", n)
	}
	if err := r.hasLength(length, 4+n); err != nil {
		return "", err
	}
	name := make([]byte, n)
	err := r.fill(name)
	return string(name), err
}

// number leaves room to add a few of its results without overflow.
func (r *Reader) number() (int64, error) {
	var b [8]byte
	if err := r.fill(b[:]); err != nil {
		return 0, err
	}
	n := le.Uint64(b[:])
	if n > math.MaxInt64/4 {
		return 0, r.malformed("%d is too large for a size or an offset", n)
	}
	return int64(n), nil
}

// fill does without io.ReadFull, which would mix up the end of the stream with
// an io.ErrUnexpectedEOF of the source's own.
func (r *Reader) fill(b []byte) error {
	for len(b) > 0 {
		n, err := r.in.Read(b)
		r.pos += int64(n)
		if b = b[n:]; err != nil && len(b) > 0 {
			return r.ended(err)
		}
	}
	return nil
}

func (r *Reader) skip(n int64) error {
	if beyond := n - int64(r.in.Buffered()); r.seeker != nil && beyond > 0 {
		return r.seek(n, beyond)
	}
	skipped, err := io.CopyN(io.Discard, r.in, n)
	r.pos += skipped
	return r.ended(err)
}

// seek skips n bytes, of which some are beyond the buffer.
func (r *Reader) seek(n, beyond int64) error {
	at, err := r.seeker.Seek(0, io.SeekCurrent)
	if err != nil {
		return err
	}
	end, err := r.seeker.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	if missing := beyond - (end - at); missing > 0 {
		r.pos += n - missing
		return r.ended(io.EOF)
	}
	r.pos += n
	r.in.Reset(r.seeker)
	_, err = r.seeker.Seek(at+beyond, io.SeekStart)
	return err
}

// ended turns the end of the source into the stream's fault.
func (r *Reader) ended(err error) error {
	if err == io.EOF {
		return invalidError(fmt.Sprintf("the diff is truncated: it stops after %d bytes, before its end mark", r.pos))
	}
	return err
}

func (r *Reader) malformed(format string, args ...any) error {
	return invalidError(fmt.Sprintf("the diff is malformed at byte %d: %s", r.start, fmt.Sprintf(format, args...)))
}
