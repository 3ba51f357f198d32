package store

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/shoal-storage/shoal/internal/store/device"
)

// Contents is what the start of a device tells of it.
type Contents struct {
	What  string // Such as "an XFS file system". Empty if Format would take it.
	Label *Label // Of an OSD.
	Shoal bool   // It has a label, though perhaps none that can be read.
}

// Inspect looks at a device or file without claiming it, so it may be in use.
func Inspect(path string) (Contents, error) {
	// Opening a pipe could block, and opening a tape would rewind it.
	info, err := os.Stat(path)
	if err != nil {
		return Contents{}, err
	}
	if !info.Mode().IsRegular() && info.Mode().Type() != os.ModeDevice {
		return Contents{}, fmt.Errorf("%s is neither a block device nor a regular file", path)
	}
	f, err := os.Open(path)
	if err != nil {
		return Contents{}, err
	}
	defer f.Close()
	return InspectFile(f)
}

// InspectFile is Inspect for a device or file that is open.
func InspectFile(f *os.File) (Contents, error) {
	info, err := f.Stat()
	if err != nil {
		return Contents{}, err
	}
	size, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		return Contents{}, err
	}
	head := make([]byte, min(size, headSize))
	_, unreadable := f.ReadAt(head, 0)
	if what := device.Probe(head); what != "" {
		return Contents{What: what}, nil
	}
	switch sb, _, err := readLabels(unclaimed{f, size}); {
	case err == nil:
		return Contents{What: sb.owner(), Label: &sb.Label, Shoal: true}, nil
	case unreadable != nil:
		return Contents{}, unreadable
	case err != errNoLabel:
		return Contents{What: fmt.Sprintf("a Shoal OSD (%v)", err), Shoal: true}, nil
	case info.Mode().IsRegular() && slices.ContainsFunc(head, func(b byte) bool { return b != 0 }):
		return Contents{What: "other data"}, nil
	}
	what, err := device.ProbeEnd(size, unclaimed{f, size}.ReadAt) // An OSD has users' data there, so this comes last.
	return Contents{What: what}, err
}

// labelSource is the part of a device that reading its labels takes.
type labelSource interface {
	Size() int64
	ReadAt(p []byte, off int64) error
}

type unclaimed struct {
	f    *os.File
	size int64
}

func (u unclaimed) Size() int64 { return u.size }

func (u unclaimed) ReadAt(p []byte, off int64) error {
	_, err := u.f.ReadAt(p, off)
	return err
}

// CheckIdle fails with device.ErrBusy if anyone has claimed a device.
func CheckIdle(path string) error {
	dev, err := device.Open(path)
	if err != nil {
		return err
	}
	return dev.Close()
}

// ReadLabel returns the label of a device that no store has open.
func ReadLabel(path string) (Label, error) {
	dev, err := device.Open(path)
	if err != nil {
		return Label{}, err
	}
	sb, _, err := readLabels(dev)
	if err = errors.Join(err, dev.Close()); err != nil {
		return Label{}, fmt.Errorf("read the label of %s: %w", path, err)
	}
	return sb.Label, nil
}
