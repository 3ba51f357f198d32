package nbd

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/bits"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/nbdproto"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rbd"
)

// request lives from the reading of its header to the writing of its reply.
type request struct {
	nbdproto.Request
	conn    *conn
	refusal *failure // Set if it is not to be run.
	place   place
	data    buf.Buf  // A write's data, and then the reply's.
	head    []byte   // The reply, up to data.
	room    [28]byte // Backs head, unless there is an error's text.
}

// failure is the error in a reply.
type failure struct {
	errno nbdproto.Errno
	text  string
}

func invalid(text string) *failure { return &failure{nbdproto.EINVAL, text} }

func (r *request) changes() bool {
	return r.Command == nbdproto.Write || r.Command == nbdproto.Trim || r.Command == nbdproto.WriteZeroes
}

func (r *request) hasData() bool { return r.Command == nbdproto.Read || r.Command == nbdproto.Write }

// check refuses a request that the protocol or the export does not allow.
func (r *request) check() *failure {
	c := r.conn
	allowed := uint16(nbdproto.FlagFUA)
	switch r.Command {
	case nbdproto.Write, nbdproto.Flush, nbdproto.Trim, nbdproto.Cache:
	case nbdproto.Read:
		if c.structured {
			allowed |= nbdproto.FlagDF
		}
	case nbdproto.WriteZeroes:
		allowed |= nbdproto.FlagNoHole | nbdproto.FlagFastZero
	case nbdproto.BlockStatus:
		if !c.allocation {
			return invalid("block status needs the context " + nbdproto.Allocation)
		}
		allowed |= nbdproto.FlagReqOne
	default:
		return invalid("unknown command")
	}
	const slowZeroes = nbdproto.FlagNoHole | nbdproto.FlagFastZero
	// The size of now and not of the handshake, so that a mapped device can grow.
	size := uint64(c.device.Size())
	switch {
	case r.Flags&^allowed != 0:
		return invalid("a flag is unknown, or not for this command")
	case r.Command == nbdproto.Flush:
		if r.Offset != 0 || r.Length != 0 {
			return invalid("a flush has no offset or length")
		}
	case r.changes() && c.readOnly():
		return &failure{nbdproto.EPERM, "the export is read-only"}
	case r.Length == 0:
		return invalid("the length is zero")
	case r.hasData() && r.Length > maxPayload:
		return invalid("a read or write has at most 32 MiB")
	case r.Offset > size || uint64(r.Length) > size-r.Offset:
		return r.pastEnd()
	case r.Flags&slowZeroes == slowZeroes:
		return &failure{nbdproto.ENOTSUP, "zeros that take space are no faster than a write"}
	}
	return nil
}

func (r *request) pastEnd() *failure {
	f := invalid("the range goes past the end of the export")
	if r.Command == nbdproto.Write || r.Command == nbdproto.WriteZeroes {
		f.errno = nbdproto.ENOSPC
	}
	return f
}

// charge is the memory that r may take. Pooled buffers come in powers of two.
func (r *request) charge() int64 {
	if r.refusal != nil || !r.hasData() {
		return minCharge
	}
	return max(minCharge, int64(1)<<bits.Len32(r.Length-1))
}

func (r *request) release() {
	c, n := r.conn, r.charge()
	r.data.Release()
	*r = request{}
	requests.Put(r)
	c.server.memory.Release(n)
	c.memory.Release(n)
}

func (r *request) run() {
	c, s := r.conn, r.conn.server
	failed := r.refusal
	if failed == nil {
		if err := r.execute(s.io); err != nil {
			r.data = buf.Buf{} // Not for the pool: a cancelled call may still be sending it.
			if why := c.lost(err); why != nil {
				c.stopReading(why)
				c.running.Add(-1)
				r.release()
				return
			}
			s.warn("a request failed", "command", r.Command, "offset", r.Offset, "length", r.Length, "error", err)
			failed = r.failure(err)
		}
	}
	r.encodeReply(failed)
	c.send(r)
}

// lost returns the reason if err is the end of this server's service rather
// than a request's failure. Such a request gets no reply: qemu and the kernel
// pass any error on to the guest, ESHUTDOWN too, but resend after a hang-up.
func (c *conn) lost(err error) error {
	switch {
	case c.server.io.Err() != nil:
		return ErrServerClosed
	case c.device.Err() != nil:
		return c.device.Err()
	case errors.Is(err, rbd.ErrNotOwner), errors.Is(err, librados.ErrFenced), errors.Is(err, librados.ErrClosed):
		return err
	}
	return nil
}

func (r *request) failure(err error) *failure {
	errno := nbdproto.EIO
	switch {
	case errors.Is(err, rbd.ErrOutOfRange): // The image has shrunk since the check.
		return r.pastEnd()
	case errors.Is(err, librados.ErrNoSpace):
		errno = nbdproto.ENOSPC
	case errors.Is(err, rbd.ErrReadOnly), errors.Is(err, fs.ErrPermission):
		errno = nbdproto.EPERM
	}
	return &failure{errno, err.Error()}
}

func (r *request) execute(ctx context.Context) error {
	device, off, n := r.conn.device, int64(r.Offset), int64(r.Length)
	if r.changes() {
		order := &r.conn.server.changes
		order.wait(r)
		defer order.remove(r)
	}
	switch r.Command {
	case nbdproto.Read:
		r.data = buf.Get(int(n))
		return device.Read(ctx, r.data.B, off)
	case nbdproto.Write:
		if err := device.Write(ctx, r.data.B, off); err != nil {
			return err
		}
		r.data.Release()
		r.data = buf.Buf{}
	case nbdproto.Trim:
		return device.Discard(ctx, off, n)
	case nbdproto.WriteZeroes:
		if r.Flags&nbdproto.FlagNoHole != 0 {
			return fillWithZeros(ctx, device, off, n)
		}
		return device.WriteZeroes(ctx, off, n)
	case nbdproto.BlockStatus:
		return r.blockStatus(ctx)
	}
	// With no cache, a flush has nothing to wait for and a cache request nothing to fill.
	return nil
}

var zeros [4 << 20]byte

func fillWithZeros(ctx context.Context, device Device, off, n int64) error {
	const step = int64(len(zeros))
	for end := off + n; off < end; {
		piece := min(end-off, step-off%step)
		if err := device.Write(ctx, zeros[:piece], off); err != nil {
			return err
		}
		off += piece
	}
	return nil
}

// maxRuns bounds a block status reply. The client asks again for the rest.
const maxRuns = 4096

// blockStatus leaves in r.data the runs of data and holes from the request's offset on.
func (r *request) blockStatus(ctx context.Context) error {
	const data, hole = 0, nbdproto.StateHole | nbdproto.StateZero
	room := maxRuns
	if r.Flags&nbdproto.FlagReqOne != 0 {
		room = 1
	}
	r.data = buf.Get(8 * room)
	runs := r.data.B[:0]
	at, end := int64(r.Offset), int64(r.Offset)+int64(r.Length)
	// extend describes the bytes up to an offset, and reports whether there was room.
	extend := func(to int64, state uint32) bool {
		n, last := uint32(min(to, end)-at), len(runs)-8
		switch {
		case min(to, end) <= at:
			return true
		case last >= 0 && be.Uint32(runs[last+4:]) == state:
			be.PutUint32(runs[last:], be.Uint32(runs[last:])+n)
		case len(runs) == 8*room:
			return false
		default:
			runs = be.AppendUint32(be.AppendUint32(runs, n), state)
		}
		at += int64(n)
		return true
	}
	complete := true
	for e, err := range r.conn.device.Extents(ctx, at, end-at) {
		if err != nil {
			return fmt.Errorf("block status: %w", err)
		}
		if complete = extend(e.Offset, hole) && extend(e.Offset+e.Length, data); !complete {
			break
		}
	}
	if complete {
		extend(end, hole)
	}
	r.data.B = runs
	return nil
}
