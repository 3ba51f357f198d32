package nbd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/shoal-storage/shoal/internal/nbdproto"
)

const (
	maxOption = 64 << 10
	maxName   = 4096
)

var errAborted = errors.New("the client ended the handshake")

// rejection is an error reply to an option. The handshake goes on after it.
type rejection struct {
	rep  nbdproto.Rep
	text string
}

func (r rejection) Error() string { return r.text }

var errMalformed = rejection{nbdproto.RepInvalid, "the option's data is malformed"}

// negotiation is the state of a handshake. It reads no byte ahead, so nothing
// that was sent in the clear can pass for having come through TLS.
type negotiation struct {
	*conn
	ctx      context.Context
	noZeroes bool
	option   nbdproto.Option // The one being answered.
	out      []byte
	// The export for which block status was selected, if selected is set.
	selectedFor string
	selected    bool
}

// handshake returns nil once the client has chosen an export.
func (c *conn) handshake() error {
	limit := c.server.limits.handshake
	ctx, cancel := context.WithTimeoutCause(c.reading, limit, fmt.Errorf("the handshake took more than %v", limit))
	defer cancel()
	defer context.AfterFunc(ctx, func() { c.hangUp(context.Cause(ctx)) })()

	n := &negotiation{conn: c, ctx: ctx}
	if err := n.greet(); err != nil {
		return err
	}
	for c.device == nil {
		err := n.next()
		if r, ok := errors.AsType[rejection](err); ok {
			if n.option == nbdproto.OptExportName { // It has no way to report an error.
				return err
			}
			n.reply(r.rep, []byte(message(r.text)))
		} else if err != nil {
			return err
		}
		if err := n.flush(); err != nil {
			return err
		}
	}
	return nil
}

func (n *negotiation) greet() error {
	const offered = nbdproto.FixedNewstyle | nbdproto.NoZeroes
	n.out = be.AppendUint64(n.out, nbdproto.MagicServer)
	n.out = be.AppendUint64(n.out, nbdproto.MagicOption)
	n.out = be.AppendUint16(n.out, offered)
	if err := n.flush(); err != nil {
		return err
	}
	var raw [4]byte
	if _, err := io.ReadFull(n.stream, raw[:]); err != nil {
		return err
	}
	flags := be.Uint32(raw[:])
	if flags&^offered != 0 {
		return fmt.Errorf("the client's flags are %#x; it may not be an NBD client", flags)
	}
	n.noZeroes = flags&nbdproto.NoZeroes != 0
	return nil
}

func (n *negotiation) reply(rep nbdproto.Rep, data []byte) {
	n.out = be.AppendUint64(n.out, nbdproto.MagicOptionReply)
	n.out = be.AppendUint32(n.out, uint32(n.option))
	n.out = be.AppendUint32(n.out, uint32(rep))
	n.out = appendText(n.out, string(data))
}

func appendText(b []byte, text string) []byte {
	return append(be.AppendUint32(b, uint32(len(text))), text...)
}

// cutText takes a string that has its length before it.
func cutText(b []byte) (text string, rest []byte, ok bool) {
	if len(b) < 4 || be.Uint32(b) > uint32(min(maxName, len(b)-4)) {
		return "", nil, false
	}
	end := 4 + be.Uint32(b)
	return string(b[4:end]), b[end:], true
}

func (n *negotiation) flush() (err error) {
	if len(n.out) > 0 {
		_, err = n.stream.Write(n.out)
		n.out = n.out[:0]
	}
	return err
}

// next reads an option and answers it.
func (n *negotiation) next() error {
	var head [16]byte
	if _, err := io.ReadFull(n.stream, head[:]); err != nil {
		return err
	}
	if be.Uint64(head[:]) != nbdproto.MagicOption {
		return errors.New("an option lacks the magic number")
	}
	n.option = nbdproto.Option(be.Uint32(head[8:]))
	length := int64(be.Uint32(head[12:]))
	if length > maxOption {
		if _, err := io.CopyN(io.Discard, n.stream, length); err != nil {
			return err
		}
		return rejection{nbdproto.RepTooBig, "an option has at most 64 KiB"}
	}
	data := make([]byte, length)
	if _, err := io.ReadFull(n.stream, data); err != nil {
		return err
	}

	if n.server.tls != nil && n.secure == nil && n.option != nbdproto.OptStartTLS && n.option != nbdproto.OptAbort {
		return rejection{nbdproto.RepTLSRequired, "this server needs TLS"}
	}
	switch n.option {
	case nbdproto.OptAbort:
		n.reply(nbdproto.RepAck, nil)
		_ = n.flush() // The client need not wait for it.
		return errAborted
	case nbdproto.OptExportName:
		return n.exportName(string(data))
	case nbdproto.OptInfo, nbdproto.OptGo:
		return n.info(data)
	case nbdproto.OptListContext, nbdproto.OptSetContext:
		return n.contexts(data)
	case nbdproto.OptList, nbdproto.OptStartTLS, nbdproto.OptStructured:
		if len(data) > 0 {
			return rejection{nbdproto.RepInvalid, "the option takes no data"}
		}
	default:
		return rejection{nbdproto.RepUnsupported, "unknown option"}
	}
	switch n.option {
	case nbdproto.OptList:
		return n.list()
	case nbdproto.OptStartTLS:
		return n.startTLS()
	}
	n.structured = true
	n.reply(nbdproto.RepAck, nil)
	return nil
}

func (n *negotiation) startTLS() error {
	switch {
	case n.server.tls == nil:
		return rejection{nbdproto.RepPolicy, "this server has no TLS certificate"}
	case n.secure != nil:
		return rejection{nbdproto.RepInvalid, "TLS has been started already"}
	}
	n.reply(nbdproto.RepAck, nil)
	if err := n.flush(); err != nil {
		return err
	}
	stream, writer := secure(n.socket, n.server.tls)
	if err := stream.Handshake(); err != nil {
		return fmt.Errorf("TLS: %w", err)
	}
	n.stream, n.secure = stream, writer
	return nil
}

func (n *negotiation) list() error {
	s := n.server
	names := []string{s.name}
	if s.snapshots != nil {
		snapshots, err := s.snapshots.List(n.ctx)
		if err != nil {
			return rejection{nbdproto.RepUnknown, err.Error()}
		}
		for _, snapshot := range snapshots {
			names = append(names, s.name+"@"+snapshot)
		}
	}
	for _, name := range names {
		n.reply(nbdproto.RepServer, appendText(nil, name))
	}
	n.reply(nbdproto.RepAck, nil)
	return nil
}

// export is a device under its full name.
type export struct {
	Device
	name     string
	snapshot bool // It has to be closed.
}

func (n *negotiation) fullName(name string) string {
	if name == "" {
		return n.server.name
	}
	return name
}

// open needs no cluster for the image itself, so clients can connect during an outage.
func (n *negotiation) open(name string) (export, error) {
	s := n.server
	if name = n.fullName(name); name == s.name {
		// An error reply would stop a client's attempts to reach the successor.
		return export{s.device, name, false}, s.device.Err()
	}
	snapshot, ok := strings.CutPrefix(name, s.name+"@")
	if !ok || snapshot == "" || s.snapshots == nil {
		return export{}, rejection{nbdproto.RepUnknown, fmt.Sprintf("no such export; this server has %q, which is also the default", s.name)}
	}
	device, err := s.snapshots.Open(n.ctx, snapshot)
	if n.ctx.Err() != nil && err != nil {
		return export{}, context.Cause(n.ctx)
	} else if err != nil {
		return export{}, rejection{nbdproto.RepUnknown, err.Error()}
	}
	return export{device, name, true}, nil
}

func (c *conn) readOnly() bool { return c.snapshot || c.device.ReadOnly() }

// describe appends an export's size and flags.
func (n *negotiation) describe(b []byte, e export) []byte {
	flags := uint16(nbdproto.HasFlags | nbdproto.CanFlush | nbdproto.CanFUA | nbdproto.CanMultiConn | nbdproto.CanCache)
	if e.snapshot || e.ReadOnly() {
		flags |= nbdproto.IsReadOnly
	} else {
		flags |= nbdproto.CanTrim | nbdproto.CanZero | nbdproto.CanFastZero
	}
	if n.structured {
		flags |= nbdproto.CanDF
	}
	return be.AppendUint16(be.AppendUint64(b, uint64(e.Size())), flags)
}

func (n *negotiation) choose(e export) {
	n.device, n.snapshot = e.Device, e.snapshot
	n.allocation = n.selected && n.selectedFor == e.name
}

func (n *negotiation) exportName(name string) error {
	e, err := n.open(name)
	if err != nil {
		return err
	}
	n.out = n.describe(n.out, e)
	if !n.noZeroes {
		n.out = append(n.out, make([]byte, 124)...)
	}
	n.choose(e)
	return nil
}

func (n *negotiation) info(data []byte) error {
	name, rest, ok := cutText(data)
	if !ok || len(rest) < 2 || len(rest) != 2+2*int(be.Uint16(rest)) {
		return errMalformed
	}
	e, err := n.open(name)
	if err != nil {
		return err
	}
	var wantsName, wantsSizes bool
	for rest = rest[2:]; len(rest) > 0; rest = rest[2:] {
		wantsName = wantsName || be.Uint16(rest) == nbdproto.InfoName
		wantsSizes = wantsSizes || be.Uint16(rest) == nbdproto.InfoBlockSize
	}
	n.reply(nbdproto.RepInfo, n.describe(be.AppendUint16(nil, nbdproto.InfoExport), e))
	if wantsName {
		n.reply(nbdproto.RepInfo, append(be.AppendUint16(nil, nbdproto.InfoName), e.name...))
	}
	if wantsSizes {
		sizes := be.AppendUint16(nil, nbdproto.InfoBlockSize)
		for _, size := range []uint32{1, 4096, maxPayload} { // Minimum, preferred, maximum.
			sizes = be.AppendUint32(sizes, size)
		}
		n.reply(nbdproto.RepInfo, sizes)
	}
	n.reply(nbdproto.RepAck, nil)
	if n.option == nbdproto.OptGo {
		n.choose(e)
	} else if e.snapshot {
		_ = e.Close() // Nothing was written to it.
	}
	return nil
}

// contexts lists or selects the contexts for block status. Every export has the
// same one, so a wrong name is left for the choice of export to find.
func (n *negotiation) contexts(data []byte) error {
	selecting := n.option == nbdproto.OptSetContext
	if selecting {
		n.selected = false
		if !n.structured {
			return rejection{nbdproto.RepInvalid, "block status needs structured replies"}
		}
	}
	name, rest, ok := cutText(data)
	if !ok || len(rest) < 4 {
		return errMalformed
	}
	queries, rest := be.Uint32(rest), rest[4:]
	matched := queries == 0 && !selecting
	for range queries {
		var query string
		if query, rest, ok = cutText(rest); !ok {
			return errMalformed
		}
		matched = matched || query == nbdproto.Allocation || query == "base:" && !selecting
	}
	if len(rest) > 0 {
		return errMalformed
	}
	if matched {
		var id uint32
		if selecting {
			id, n.selected, n.selectedFor = allocationID, true, n.fullName(name)
		}
		n.reply(nbdproto.RepContext, append(be.AppendUint32(nil, id), nbdproto.Allocation...))
	}
	n.reply(nbdproto.RepAck, nil)
	return nil
}
