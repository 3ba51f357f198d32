package backup

import (
	"bytes"
	"context"
	"io"
	"iter"
)

// fetch is a piece that is on its way.
type fetch struct {
	data []byte
	err  error // Set before done is closed.
	done chan struct{}
}

// linkReader gives the bytes of a link, each only after its piece has passed its checksum. It
// sends nothing until it is read, and holds no buffer once it has ended.
type linkReader struct {
	store  *Store
	ctx    context.Context
	cancel context.CancelFunc
	next   func() (piece, error, bool)
	stop   func()
	moved  func(n int64)

	queue   []*fetch
	current []byte // The buffer that unread is in.
	unread  []byte
	err     error
}

func (s *Store) openLink(ctx context.Context, image string, l Link, moved func(n int64)) *linkReader {
	r := &linkReader{store: s, moved: moved}
	r.ctx, r.cancel = context.WithCancel(ctx)
	r.next, r.stop = iter.Pull2(s.piecesOf(r.ctx, image, l))
	return r
}

func (r *linkReader) Read(b []byte) (int, error) {
	for len(r.unread) == 0 {
		if r.err != nil {
			return 0, r.err
		}
		r.advance()
	}
	n := copy(b, r.unread)
	r.unread = r.unread[n:]
	r.moved(int64(n))
	return n, nil
}

func (r *linkReader) advance() {
	spare := r.current
	r.current, r.unread = nil, nil
	for len(r.queue) < inFlight {
		p, err, ok := r.next()
		if !ok {
			break
		}
		f, buf := &fetch{err: err, done: make(chan struct{})}, spare
		r.queue, spare = append(r.queue, f), nil
		go func() {
			defer close(f.done)
			if f.err == nil {
				f.data, f.err = r.store.readPiece(r.ctx, p, buf)
			}
		}()
	}
	if len(r.queue) == 0 {
		r.queue, r.err = nil, io.EOF
		return
	}
	f := r.queue[0]
	r.queue[0], r.queue = nil, r.queue[1:]
	<-f.done
	r.current, r.unread, r.err = f.data, f.data, f.err
}

func (r *linkReader) close() {
	r.cancel()
	r.stop()
	for _, f := range r.queue {
		<-f.done
	}
}

func (s *Store) readPiece(ctx context.Context, p piece, buf []byte) ([]byte, error) {
	if room := p.size + bytes.MinRead; int64(cap(buf)) < room {
		buf = make([]byte, 0, room)
	}
	data, err := s.get(ctx, p.key, p.size, buf)
	switch {
	case err != nil:
		return nil, err
	case int64(len(data)) < p.size:
		return nil, s.damage(p.key, "has %d bytes, and should have %d", len(data), p.size)
	case sumOf(data) != p.sum:
		return nil, s.damage(p.key, "fails its checksum")
	}
	return data, nil
}
