// Package diffstream reads and writes the stream of Ceph's "rbd export-diff".
//
// A stream is a banner and then records, each led by a one-byte tag, with
// little-endian numbers. It has no checksum. Version 2 adds a length after each
// tag, so that unknown records can be skipped.
package diffstream

import (
	"bufio"
	"encoding/binary"
	"io"
)

const (
	bannerV1 = "rbd diff v1\n"
	bannerV2 = "rbd diff v2\n"

	tagFrom  = 'f' // A name: u32 length, bytes.
	tagTo    = 't' // A name.
	tagSize  = 's' // u64.
	tagWrite = 'w' // u64 offset, u64 length, bytes.
	tagZero  = 'z' // u64 offset, u64 length.
	tagEnd   = 'e'

	bufferSize = 64 << 10
)

var le = binary.LittleEndian

// Header is what a stream says before its first change.
type Header struct {
	From string // The snapshot that it starts at. Empty if it starts at an image of zeros.
	To   string // The snapshot that it ends at, if any.
	Size int64  // The image's size at the end.
}

// Writer writes version 1, the only one that Ceph's import-diff takes.
type Writer struct{ out *bufio.Writer }

// NewWriter starts a stream. An error of w shows in a later call.
func NewWriter(w io.Writer, h Header) *Writer {
	out := bufio.NewWriterSize(w, bufferSize)
	b := appendName([]byte(bannerV1), tagFrom, h.From)
	b = appendName(b, tagTo, h.To)
	_, _ = out.Write(le.AppendUint64(append(b, tagSize), uint64(h.Size))) // bufio keeps the error.
	return &Writer{out}
}

func appendName(b []byte, tag byte, name string) []byte {
	if name == "" {
		return b
	}
	return append(le.AppendUint32(append(b, tag), uint32(len(name))), name...)
}

// Data records new bytes. Ceph holds a whole record in memory, so keep them short.
func (w *Writer) Data(off int64, data []byte) error {
	if err := w.extent(tagWrite, off, int64(len(data))); err != nil {
		return err
	}
	_, err := w.out.Write(data)
	return err
}

// Zero records that a range reads as zeros. Ceph takes the length of an I/O as
// a signed 32-bit number in places, so a long range becomes several records.
func (w *Writer) Zero(off, n int64) error {
	const longest = 1 << 30
	for end := off + n; off < end; off += longest {
		if err := w.extent(tagZero, off, min(longest, end-off)); err != nil {
			return err
		}
	}
	return nil
}

func (w *Writer) extent(tag byte, off, n int64) error {
	b := append(w.out.AvailableBuffer(), tag)
	_, err := w.out.Write(le.AppendUint64(le.AppendUint64(b, uint64(off)), uint64(n)))
	return err
}

// End completes the stream. Without it a reader finds the stream truncated.
func (w *Writer) End() error {
	if err := w.out.WriteByte(tagEnd); err != nil {
		return err
	}
	return w.out.Flush()
}
