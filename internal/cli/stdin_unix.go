//go:build unix

package cli

import (
	"os"

	"golang.org/x/sys/unix"
)

// stdinClosed reports whether the process seems to have started without stdin.
// Go's runtime then opens the null device in its place, for reading and writing,
// whereas a shell's "< /dev/null" opens it only for reading.
func stdinClosed() bool {
	flags, err := unix.FcntlInt(0, unix.F_GETFL, 0)
	if err != nil || flags&unix.O_ACCMODE != unix.O_RDWR {
		return false
	}
	in, inErr := os.Stdin.Stat()
	null, nullErr := os.Stat(os.DevNull)
	return inErr == nil && nullErr == nil && os.SameFile(in, null)
}
