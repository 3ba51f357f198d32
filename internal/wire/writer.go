package wire

import (
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/shoal-storage/shoal/internal/nowait"
)

// A batch is written in chunks, so that its buffers and its share of the queue
// come free as it goes. A secure chunk is also held as ciphertext. A plain one
// has fewer parts than writev takes.
const (
	plainChunk  = 2 << 20
	secureChunk = 256 << 10
)

// writer moves a batch to the socket.
type writer struct {
	link  *link
	batch batch

	chunk   int         // The batch's bytes in the chunk that is under way, if any.
	rest    net.Buffers // What the socket has yet to take of it.
	parts   [][]byte    // The memory of rest.
	records []byte
	direct  *nowait.Writer
}

// writeChunk finishes one chunk and returns its size. Unless it may wait, it
// returns zero when the socket is full, and can then be called again.
func (w *writer) writeChunk(wait bool) (int, error) {
	if w.chunk == 0 {
		if err := w.startChunk(); err != nil {
			return 0, err
		}
	}
	if w.rest = w.direct.Try(w.rest); len(w.rest) > 0 {
		if !wait {
			return 0, nil
		}
		if err := w.writeRest(); err != nil {
			return 0, err
		}
	}
	n := w.chunk
	w.chunk = 0
	clear(w.parts)
	w.batch.written(n)
	return n, nil
}

func (w *writer) startChunk() error {
	w.chunk = min(w.batch.size, secureChunk)
	if w.link.crc {
		w.chunk = min(w.batch.size, plainChunk)
	}
	w.parts = w.batch.cut(w.parts[:0], w.chunk)
	if !w.link.crc {
		for _, part := range w.parts {
			if _, err := w.link.tls.Write(part); err != nil {
				return err
			}
		}
		clear(w.parts)
		w.records = w.link.under.take(w.records)
		w.parts = append(w.parts[:0], w.records)
	}
	w.rest = w.parts
	return nil
}

// writeRest waits for the socket for as long as the peer makes progress.
func (w *writer) writeRest() error {
	sock := w.link.sock
	for waits := 0; len(w.rest) > 0; {
		if err := sock.SetWriteDeadline(w.link.stall.next()); err != nil {
			return err
		}
		n, err := w.rest.WriteTo(sock)
		if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
		if waits++; n > 0 || err == nil {
			waits = 0
		} else if waited, over := w.link.stall.spent(waits); over {
			return fmt.Errorf("%w: the peer has read nothing for %v", ErrStalled, waited)
		}
	}
	return sock.SetWriteDeadline(time.Time{})
}
