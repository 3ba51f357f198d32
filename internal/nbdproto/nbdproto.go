// Package nbdproto has the numbers of the Network Block Device protocol, as in
// doc/proto.md of github.com/NetworkBlockDevice/nbd. All fields are big-endian.
package nbdproto

import "encoding/binary"

// The magic numbers.
const (
	MagicServer      = 0x4e42444d41474943 // "NBDMAGIC"
	MagicOption      = 0x49484156454f5054 // "IHAVEOPT"
	MagicOptionReply = 0x3e889045565a9
	MagicRequest     = 0x25609513
	MagicSimple      = 0x67446698
	MagicStructured  = 0x668e33ef
)

// The handshake flags of both sides.
const (
	FixedNewstyle = 1 << 0
	NoZeroes      = 1 << 1
)

// Option is what a client asks for during the handshake.
type Option uint32

// The options.
const (
	OptExportName  Option = 1
	OptAbort       Option = 2
	OptList        Option = 3
	OptStartTLS    Option = 5
	OptInfo        Option = 6
	OptGo          Option = 7
	OptStructured  Option = 8
	OptListContext Option = 9
	OptSetContext  Option = 10
)

// Rep is the type of a reply to an option.
type Rep uint32

// The replies to options. Those from RepError up are errors.
const (
	RepAck         Rep = 1
	RepServer      Rep = 2
	RepInfo        Rep = 3
	RepContext     Rep = 4
	RepError       Rep = 1 << 31
	RepUnsupported     = RepError + 1
	RepPolicy          = RepError + 2
	RepInvalid         = RepError + 3
	RepTLSRequired     = RepError + 5
	RepUnknown         = RepError + 6
	RepTooBig          = RepError + 9
)

// The kinds of RepInfo.
const (
	InfoExport    = 0
	InfoName      = 1
	InfoBlockSize = 3
)

// The flags of an export.
const (
	HasFlags     = 1 << 0
	IsReadOnly   = 1 << 1
	CanFlush     = 1 << 2
	CanFUA       = 1 << 3
	CanTrim      = 1 << 5
	CanZero      = 1 << 6
	CanDF        = 1 << 7
	CanMultiConn = 1 << 8
	CanCache     = 1 << 10
	CanFastZero  = 1 << 11
)

// Command is the type of a request.
type Command uint16

// The commands.
const (
	Read        Command = 0
	Write       Command = 1
	Disconnect  Command = 2
	Flush       Command = 3
	Trim        Command = 4
	Cache       Command = 5
	WriteZeroes Command = 6
	BlockStatus Command = 7
)

// The flags of a request.
const (
	FlagFUA      = 1 << 0
	FlagNoHole   = 1 << 1
	FlagDF       = 1 << 2
	FlagReqOne   = 1 << 3
	FlagFastZero = 1 << 4
)

// The types of a structured reply's chunks, and the flag on the last one.
const (
	ChunkNone   = 0
	ChunkData   = 1
	ChunkStatus = 5
	ChunkError  = 1<<15 + 1
	ChunkDone   = 1 << 0
)

// The context for block status, and the states in it.
const (
	Allocation = "base:allocation"
	StateHole  = 1 << 0
	StateZero  = 1 << 1
)

// Errno is the error in a reply. The numbers are the same on every system.
type Errno uint32

// The errors.
const (
	EPERM   Errno = 1
	EIO     Errno = 5
	EINVAL  Errno = 22
	ENOSPC  Errno = 28
	ENOTSUP Errno = 95
)

// RequestSize is the length of a Request on the wire.
const RequestSize = 28

// Request is the header of a request. Only a Write has data after it.
type Request struct {
	Flags   uint16
	Command Command
	Cookie  uint64
	Offset  uint64
	Length  uint32
}

var be = binary.BigEndian

// ParseRequest reads a header, and reports whether it had the magic number.
func ParseRequest(b *[RequestSize]byte) (Request, bool) {
	return Request{
		Flags:   be.Uint16(b[4:]),
		Command: Command(be.Uint16(b[6:])),
		Cookie:  be.Uint64(b[8:]),
		Offset:  be.Uint64(b[16:]),
		Length:  be.Uint32(b[24:]),
	}, be.Uint32(b[:]) == MagicRequest
}

// AppendOption appends an option as a client sends it.
func AppendOption(b []byte, opt Option, data []byte) []byte {
	b = be.AppendUint64(b, MagicOption)
	b = be.AppendUint32(b, uint32(opt))
	b = be.AppendUint32(b, uint32(len(data)))
	return append(b, data...)
}
