package wire

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"testing"
	"testing/iotest"

	"github.com/shoal-storage/shoal/internal/buf"
)

var errNotAdmitted = errors.New("not admitted")

// readAll has a buffer so small that short inputs reach both of the reader's paths.
func readAll(src io.Reader, crc bool) (frames []Frame, err error) {
	r := frameReader{src: bufio.NewReaderSize(src, 32), crc: crc, hurry: func(bool) {}, admit: func(_ uint8, size int) error {
		if size > 1<<20 {
			return errNotAdmitted
		}
		return nil
	}}
	for {
		f, err := r.next()
		if err != nil {
			return frames, err
		}
		frames = append(frames, Frame{Type: f.Type, Head: bytes.Clone(f.Head), Data: buf.Buf{B: bytes.Clone(f.Data.B)}})
		f.Data.Release()
	}
}

var sampleFrames = []Frame{
	{Type: 16, Head: []byte("head"), Data: buf.Buf{B: []byte("data")}},
	{},
	{Type: 255, Head: random(6, 40), Data: buf.Buf{B: random(7, 70)}},
}

func TestFrameFormatIsFixed(t *testing.T) {
	const lengths = "\x10\x04\x00\x00\x00\x05\x00\x00\x00"
	f := Frame{Type: 16, Head: []byte("1234"), Data: buf.Buf{B: []byte("56789")}}
	if got := encode(false, f); string(got) != lengths+"123456789" {
		t.Errorf("secure: %q", got)
	}
	// e3069283 is the published CRC-32C of these nine digits.
	const digits, sum = "123456789", "\x83\x92\x06\xe3"
	if got := encode(true, Frame{Head: []byte(digits)}); string(got[9:13]) != sum || string(got[17:]) != digits {
		t.Errorf("crc: %q", got)
	}
	block := random(1, buf.Align)
	sums := binary.LittleEndian.AppendUint32([]byte("head"), crc32.Checksum(block, castagnoli))
	got := encode(true, Frame{Head: []byte("head"), Data: buf.Buf{B: append(block, digits...)}})
	if binary.LittleEndian.Uint32(got[9:]) != crc32.Checksum(append(sums, sum...), castagnoli) {
		t.Errorf("crc with data: %q", got[:17])
	}
}

// spot is a Placer with room for every frame.
type spot []byte

func (s *spot) Place(_ []byte, size int) Sink { *s = make([]byte, size); return s }
func (s *spot) Put(off int, b []byte)         { copy((*s)[off:], b) }
func (s *spot) Bytes() []byte                 { return *s }

func TestLargeFrameIsCheckedWhereverItGoes(t *testing.T) {
	want := Frame{Type: 16, Head: []byte("head"), Data: buf.Buf{B: random(2, 2*warmBytes+5000)}}
	stream := encode(true, want)
	for _, placer := range []Placer{nil, new(spot)} {
		next := func(stream []byte) (Frame, error) {
			src := bufio.NewReader(iotest.HalfReader(bytes.NewReader(stream)))
			return (&frameReader{src: src, crc: true, placer: placer, hurry: func(bool) {}, admit: func(uint8, int) error { return nil }}).next()
		}
		f, err := next(stream)
		if err != nil {
			t.Fatal(err)
		}
		wantFrame(t, f, want)
		for at := len(stream) - 1; at >= crcHeader; at -= 4093 {
			stream[at] ^= 1
			_, err := next(stream)
			wantError(t, err, ErrBadFrame)
			stream[at] ^= 1
		}
	}
}

func TestEveryFlippedBitIsCaught(t *testing.T) {
	stream := encode(true, sampleFrames...)
	for bit := range 8 * len(stream) {
		damaged := bytes.Clone(stream)
		damaged[bit/8] ^= 1 << (bit % 8)
		frames, err := readAll(bytes.NewReader(damaged), true)
		wantError(t, err, ErrBadFrame)
		for i, f := range frames {
			wantFrame(t, f, sampleFrames[i])
		}
	}
}

func TestCutStreamGivesOnlyWholeFrames(t *testing.T) {
	inBothModes(t, func(t *testing.T, crc bool) {
		stream := encode(crc, sampleFrames...)
		for n := range len(stream) + 1 {
			frames, _ := readAll(iotest.OneByteReader(bytes.NewReader(stream[:n])), crc)
			whole := len(frames)
			if whole < len(sampleFrames) && len(encode(crc, sampleFrames[:whole+1]...)) <= n {
				t.Fatalf("%d bytes gave only %d frames", n, whole)
			}
			for i, f := range frames {
				wantFrame(t, f, sampleFrames[i])
			}
		}
	})
}

func FuzzFrameReader(f *testing.F) {
	f.Add(encode(false, sampleFrames...), false)
	f.Add(encode(true, sampleFrames...), true)
	f.Add(header{data: MaxData}.append(nil, true), true)
	f.Fuzz(func(t *testing.T, stream []byte, crc bool) {
		frames, _ := readAll(bytes.NewReader(stream), crc)
		if !bytes.HasPrefix(stream, encode(crc, frames...)) {
			t.Fatal("the frames are not what the stream holds")
		}
	})
}
