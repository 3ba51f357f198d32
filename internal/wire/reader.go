package wire

import (
	"bufio"
	"fmt"
	"io"

	"github.com/shoal-storage/shoal/internal/buf"
)

// frameReader cuts a stream into frames.
type frameReader struct {
	src    *bufio.Reader
	crc    bool
	admit  func(typ uint8, size int) error
	placer Placer        // May be nil.
	gate   Gate          // May be nil.
	hurry  func(on bool) // Brackets the reads during which an admitted frame holds memory.
	head   buf.Buf       // Of the last frame, if that did not fit in src.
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
	var sum uint32
	if h.head+h.data <= r.src.Size()/2 {
		f, sum, err = r.small(h)
	} else {
		f, sum, err = r.large(h)
	}
	if err == nil && r.crc && sum != h.sum {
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

func (r *frameReader) pass(h header, start []byte) error {
	if r.gate != nil {
		if err := r.gate.Pace(h.typ, start, h.head+h.data); err != nil {
			return err
		}
	}
	return r.admit(h.typ, h.head+h.data)
}

// small leaves the head in the read buffer.
func (r *frameReader) small(h header) (_ Frame, sum uint32, _ error) {
	b, err := r.view(h.head + h.data)
	if err != nil {
		return Frame{}, 0, err
	}
	if err := r.pass(h, b[:h.head]); err != nil {
		return Frame{}, 0, err
	}
	f := Frame{Type: h.typ, Head: b[:h.head:h.head], Data: buf.Copy(b[h.head:])}
	if r.crc {
		f.Data.Seal()
		sum = checksum(f.Head, f.Data)
	}
	return f, sum, nil
}

// warmBytes is about how much of what was just copied is still in the CPU's cache.
const warmBytes = 256 << 10

// large reads past the buffer, which bufio does once that is empty.
func (r *frameReader) large(h header) (_ Frame, sum uint32, _ error) {
	var start []byte
	if r.gate != nil {
		var err error
		if start, err = r.src.Peek(min(h.head, r.src.Size()/2)); err != nil {
			return Frame{}, 0, err
		}
	}
	if err := r.pass(h, start); err != nil {
		return Frame{}, 0, err
	}
	r.hurry(true)
	defer r.hurry(false)
	r.head = buf.Get(h.head)
	if _, err := io.ReadFull(r.src, r.head.B); err != nil {
		return Frame{}, 0, err
	}
	f := Frame{Type: h.typ, Head: r.head.B}
	if r.placer != nil && h.data > 0 {
		if sink := r.placer.Place(f.Head, h.data); sink != nil {
			f.Data.B = sink.Bytes()
			sum, err := r.pour(sink, h.data, checksum(f.Head, buf.Buf{}))
			return f, sum, err
		}
	}
	f.Data = buf.Get(h.data)
	for at := 0; at < h.data; {
		n, err := r.src.Read(f.Data.B[at:min(h.data, at+warmBytes)])
		if at += n; err != nil && at < h.data {
			return f, 0, err
		}
		if r.crc {
			f.Data.Slice(0, at).Seal()
		}
	}
	if r.crc {
		sum = checksum(f.Head, f.Data)
	}
	return f, sum, nil
}

// pour passes size bytes to sink, and adds them to sum.
func (r *frameReader) pour(sink Sink, size int, sum uint32) (uint32, error) {
	warm := buf.Get(warmBytes)
	defer warm.Release()
	for at := 0; at < size; at += warmBytes {
		piece := warm.Slice(0, min(warmBytes, size-at))
		if _, err := io.ReadFull(r.src, piece.B); err != nil {
			return 0, err
		}
		if r.crc {
			sum = addData(sum, piece)
		}
		sink.Put(at, piece.B)
	}
	return sum, nil
}
