package device

import (
	"errors"
	"syscall"
)

// Unreadable reports whether a read failed because of the sectors that it asked
// for. Writing them makes them good again.
func Unreadable(err error) bool {
	return errors.Is(err, syscall.EIO) || errors.Is(err, syscall.ENODATA) || errors.Is(err, syscall.EILSEQ) || errors.Is(err, syscall.EBADMSG)
}

// Salvage is ReadAt that goes on past unreadable blocks. It zeroes them, and
// passes their numbers, counted from the start of p, to lost.
func Salvage(d Device, p []byte, off int64, lost func(block int)) error {
	if err := d.ReadAt(p, off); !Unreadable(err) {
		return err
	}
	for i := range len(p) / BlockSize {
		block := p[i*BlockSize : (i+1)*BlockSize]
		if err := d.ReadAt(block, off+int64(i)*BlockSize); Unreadable(err) {
			clear(block)
			lost(i)
		} else if err != nil {
			return err
		}
	}
	return nil
}
