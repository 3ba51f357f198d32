package wire

import (
	"bufio"
	"fmt"
	"io"

	"github.com/shoal-storage/shoal/internal/buf"
)

// frameReader cuts a stream into frames.
type frameReader struct {
	src   *bufio.Reader
	crc   bool
	admit func(typ uint8, size int) error
	hurry func(on bool) // Brackets the reads during which an admitted frame holds memory.
	head  buf.Buf       // Of the last frame, if that did not fit in src.
}

// next returns a frame whose Head is valid until the next call.
func (r *frameReader) next() (Frame, error) {
	r.head.Release()
	r.head = buf.Buf{}

	size := plainHeader
	if r.crc {
		size = crcHeader
	}
	b, err := r.view(size)
	if err != nil {
		return Frame{}, err
	}
	h, err := parseHeader(b)
	if err != nil {
		return Frame{}, err
	}
	var f Frame
	if h.head+h.data <= r.src.Size()/2 {
		f, err = r.small(h)
	} else {
		f, err = r.large(h)
	}
	if err == nil && r.crc && checksum(f.Head, f.Data.B) != h.sum {
		err = fmt.Errorf("%w: it fails its checksum", ErrBadFrame)
	}
	if err != nil {
		f.Data.Release()
		return Frame{}, err
	}
	return f, nil
}

// view consumes n bytes, which stay valid until the next read.
func (r *frameReader) view(n int) ([]byte, error) {
	b, err := r.src.Peek(n)
	if err != nil {
		return nil, err
	}
	_, err = r.src.Discard(n)
	return b, err
}

// small leaves the head in the read buffer.
func (r *frameReader) small(h header) (Frame, error) {
	b, err := r.view(h.head + h.data)
	if err != nil {
		return Frame{}, err
	}
	if err := r.admit(h.typ, len(b)); err != nil {
		return Frame{}, err
	}
	return Frame{Type: h.typ, Head: b[:h.head:h.head], Data: buf.Copy(b[h.head:])}, nil
}

// large reads past the buffer, which bufio does once that is empty.
func (r *frameReader) large(h header) (Frame, error) {
	if err := r.admit(h.typ, h.head+h.data); err != nil {
		return Frame{}, err
	}
	r.hurry(true)
	defer r.hurry(false)
	r.head = buf.Get(h.head)
	if _, err := io.ReadFull(r.src, r.head.B); err != nil {
		return Frame{}, err
	}
	f := Frame{Type: h.typ, Head: r.head.B, Data: buf.Get(h.data)}
	_, err := io.ReadFull(r.src, f.Data.B)
	return f, err
}
