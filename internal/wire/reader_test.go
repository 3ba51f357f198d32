package wire

import (
	"bufio"
	"bytes"
	"errors"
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
	if got := encode(true, f); string(got[:13]) != lengths+"\x83\x92\x06\xe3" || string(got[17:]) != "123456789" {
		t.Errorf("crc: %q", got)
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
