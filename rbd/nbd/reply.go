package nbd

import (
	"encoding/binary"
	"net"
	"runtime"
	"strings"
	"sync"

	"github.com/shoal-storage/shoal/internal/nbdproto"
	"github.com/shoal-storage/shoal/internal/nowait"
)

var be = binary.BigEndian

// allocationID stands for the one context that there is.
const allocationID = 1

// message makes text fit the protocol: short, UTF-8, and without NUL.
func message(text string) string {
	return strings.ToValidUTF8(strings.ReplaceAll(text[:min(len(text), 1024)], "\x00", "?"), "?")
}

// encodeReply sets r.head. A structured reply is always one chunk.
func (r *request) encodeReply(failed *failure) {
	b := r.room[:0]
	chunk := func(kind uint16, length int) {
		b = be.AppendUint32(b, nbdproto.MagicStructured)
		b = be.AppendUint16(b, nbdproto.ChunkDone)
		b = be.AppendUint16(b, kind)
		b = be.AppendUint64(b, r.Cookie)
		b = be.AppendUint32(b, uint32(length))
	}
	switch structured := r.conn.structured; {
	case structured && failed != nil:
		text := message(failed.text)
		chunk(nbdproto.ChunkError, 6+len(text))
		b = be.AppendUint32(b, uint32(failed.errno))
		b = append(be.AppendUint16(b, uint16(len(text))), text...)
	case structured && r.Command == nbdproto.Read:
		chunk(nbdproto.ChunkData, 8+len(r.data.B))
		b = be.AppendUint64(b, r.Offset)
	case structured && r.Command == nbdproto.BlockStatus:
		chunk(nbdproto.ChunkStatus, 4+len(r.data.B))
		b = be.AppendUint32(b, allocationID)
	default:
		var errno nbdproto.Errno
		if failed != nil {
			errno = failed.errno
		}
		b = be.AppendUint32(b, nbdproto.MagicSimple)
		b = be.AppendUint32(b, uint32(errno))
		b = be.AppendUint64(b, r.Cookie)
	}
	r.head = b
}

// replyQueue holds the replies that wait for the socket. The worker that finds
// nobody writing writes, for itself and for all that arrive meanwhile.
type replyQueue struct {
	mu      sync.Mutex
	waiting []*request
	writing bool

	// These belong to whoever is writing.
	spare  []*request
	pieces [][]byte
	direct *nowait.Writer
	vector net.Buffers
}

func (c *conn) send(r *request) {
	q := &c.replies
	more := c.running.Add(-1) > 0
	q.mu.Lock()
	q.waiting = append(q.waiting, r)
	if q.writing {
		q.mu.Unlock()
		return
	}
	q.writing = true
	if more {
		// The cluster answers in bursts. Workers that are ready to run join this write.
		q.mu.Unlock()
		runtime.Gosched()
		q.mu.Lock()
	}
	for len(q.waiting) > 0 {
		batch := q.waiting
		q.waiting = q.spare
		q.mu.Unlock()
		if err := c.write(batch); err != nil {
			c.hangUp(err)
		}
		for _, r := range batch {
			r.release()
		}
		clear(batch)
		q.spare = batch[:0]
		q.mu.Lock()
	}
	q.writing = false
	q.mu.Unlock()
}

func (c *conn) write(batch []*request) error {
	q := &c.replies
	q.pieces = q.pieces[:0]
	for _, r := range batch {
		q.pieces = append(q.pieces, r.head)
		if len(r.data.B) > 0 {
			q.pieces = append(q.pieces, r.data.B)
		}
	}
	defer clear(q.pieces)
	c.sending.Store(c.clock())
	defer c.sending.Store(0)
	if c.secure != nil {
		return c.secure.write(q.pieces)
	}
	if q.vector = q.direct.Try(q.pieces); len(q.vector) == 0 {
		return nil
	}
	_, err := q.vector.WriteTo(c.socket)
	return err
}
