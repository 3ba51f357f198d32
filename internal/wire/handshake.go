package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/formats"
	"github.com/shoal-storage/shoal/rados"
)

// Errors of the handshake, besides those of package auth.
var (
	ErrVersion  = errors.New("no protocol version in common")
	ErrNotShoal = errors.New("the peer does not speak Shoal's protocol")
)

// Permanent reports whether an error of Dial will recur for as long as the
// key, the address and whatever listens there stay the same.
func Permanent(err error) bool {
	return errors.Is(err, rados.Permission) || errors.Is(err, auth.ErrWrongPeer) ||
		errors.Is(err, ErrVersion) || errors.Is(err, ErrNotShoal) || errors.Is(err, rados.Removed)
}

// Ban returns the refusal in err if every daemon will repeat it for good, and else nil.
func Ban(err error) *rados.Error {
	if e, ok := errors.AsType[*rados.Error](err); ok && (e.Code == rados.Revoked || e.Code == rados.Removed) {
		return e
	}
	return nil
}

// The protocol versions that this build speaks.
const (
	oldestVersion = formats.OldestWire
	newestVersion = formats.Wire
)

const (
	magic      = "shoal"
	helloSize  = len(magic) + 5 + 2
	flagCRC    = 1
	maxMessage = 4096
)

// hello is what each side says inside TLS, the dialler first. Both then speak
// the newest version that they share. Its layout is the same in all versions.
type hello struct {
	oldest, newest uint8
	crc            bool // The dialler allows it; the server has chosen it.
	lane           uint8
	code           rados.Code // The server's refusal.
	message        string
}

func newHello(crc bool, lane uint8) hello {
	return hello{oldest: oldestVersion, newest: newestVersion, crc: crc, lane: lane}
}

func (h hello) write(w io.Writer) error {
	var flags uint8
	if h.crc {
		flags = flagCRC
	}
	b := append([]byte(magic), h.oldest, h.newest, flags, h.lane, uint8(h.code))
	b = binary.LittleEndian.AppendUint16(b, uint16(len(h.message)))
	_, err := w.Write(append(b, h.message...))
	return err
}

func readHello(r io.Reader) (hello, error) {
	b := make([]byte, helloSize)
	if _, err := io.ReadFull(r, b); err != nil {
		return hello{}, err
	}
	fields := b[len(magic):]
	size := binary.LittleEndian.Uint16(fields[5:])
	if string(b[:len(magic)]) != magic || size > maxMessage {
		return hello{}, ErrNotShoal
	}
	message := make([]byte, size)
	if _, err := io.ReadFull(r, message); err != nil {
		return hello{}, err
	}
	return hello{
		oldest: fields[0], newest: fields[1], crc: fields[2]&flagCRC != 0, lane: fields[3],
		code: rados.Code(fields[4]), message: string(message),
	}, nil
}

func (h hello) checkVersion() error {
	if h.newest < oldestVersion || h.oldest > newestVersion {
		return fmt.Errorf("%w: the peer speaks %d to %d, and this program %d to %d; upgrade the older one",
			ErrVersion, h.oldest, h.newest, oldestVersion, newestVersion)
	}
	return nil
}

// splitError gives what is sent of an error. One without a code counts as a
// passing fault of the daemon.
func splitError(err error) (rados.Code, string) {
	var code rados.Code
	if !errors.As(err, &code) || code == rados.OK {
		code = rados.Again
	}
	message := err.Error()
	return code, message[:min(len(message), maxMessage)]
}

// joinError reverses splitError. The peer's words cannot steer a terminal.
func joinError(code rados.Code, message string) error {
	return &rados.Error{Code: code, Message: strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, message)}
}
