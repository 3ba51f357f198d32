package rbd

import (
	"bytes"
	"fmt"
	"regexp"
)

// FormatError refuses to import something that is plainly not a raw disk.
type FormatError struct {
	// Format is "qcow2", "qcow", "qed", "vmdk", "vhdx", "vpc", "vdi" or "parallels",
	// as qemu-img calls them; "gzip", "bzip2", "xz", "zstd", "lz4", "zip", "7z" or
	// "ova"; "diff" for a stream for ImportDiff; or "rbd2" for Ceph's export format 2.
	Format string
}

// Error names the format.
func (e *FormatError) Error() string {
	what := "in " + e.Format + " format"
	switch e.Format {
	case "vpc":
		what = "in VHD format"
	case "diff":
		what = "a diff"
	case "rbd2":
		what = "in Ceph's export format 2"
	}
	return fmt.Sprintf("the input is %s, not a raw disk", what)
}

// formatProbe is how much of each end of the input decides its format.
const formatProbe = 512

const vhdCookie = "conectix"

var formatMagics = []struct {
	offset        int
	magic, format string
}{
	{0, "QFI\xfb\x00\x00\x00\x01", "qcow"},
	{0, "QFI\xfb", "qcow2"},
	{0, "QED\x00", "qed"},
	{0, "KDMV", "vmdk"},
	{0, "COWD", "vmdk"},
	{0, "\xbe\xba\xfe\xca\x00\x00\x00\x00", "vmdk"},
	{0, "vhdxfile", "vhdx"},
	{0, vhdCookie, "vpc"},
	{64, "\x7f\x10\xda\xbe", "vdi"},
	{0, "WithoutFreeSpace", "parallels"},
	{0, "WithouFreSpacExt", "parallels"},
	{0, "\x1f\x8b\x08", "gzip"},
	{0, "\xfd7zXZ\x00", "xz"},
	{0, "\x28\xb5\x2f\xfd", "zstd"},
	{0, "\x50\x2a\x4d\x18", "zstd"}, // The frame with which pzstd starts.
	{0, "\x04\x22\x4d\x18", "lz4"},
	{0, "PK\x03\x04", "zip"},
	{0, "7z\xbc\xaf\x27\x1c", "7z"},
	{0, "rbd diff v", "diff"},
	{0, "rbd image v2\n", "rbd2"},
}

var (
	bzip2Start = regexp.MustCompile(`^BZh[1-9]1AY&SY`)
	// A VMDK can be a text file that names the files with its data. People edit those.
	vmdkDescriptor = regexp.MustCompile(`^\x{feff}?\s*(# Disk DescriptorFile|(#.*\n\s*)*version=[123]\s+(encoding|CID)=)`)
	// An OVA is a tar archive whose first member is the machine's description.
	ovaStart = regexp.MustCompile(`^[^\x00]+\.ovf\x00`)
)

// refuseStart returns a *FormatError if an input that starts so is not raw.
func refuseStart(start []byte) error {
	start = start[:min(len(start), formatProbe)]
	has := func(offset int, magic string) bool {
		return bytes.HasPrefix(start[min(offset, len(start)):], []byte(magic))
	}
	for _, m := range formatMagics {
		if has(m.offset, m.magic) {
			return &FormatError{m.format}
		}
	}
	switch {
	case bzip2Start.Match(start):
		return &FormatError{"bzip2"}
	case vmdkDescriptor.Match(start):
		return &FormatError{"vmdk"}
	case has(257, "ustar") && ovaStart.Match(start):
		return &FormatError{"ova"}
	}
	return nil
}

// refuseEnd finds a VHD of fixed size, which is a raw disk and a footer of 512
// bytes, or of 511 from old tools.
func refuseEnd(end []byte) error {
	end = end[max(0, len(end)-formatProbe):]
	if i := bytes.Index(end, []byte(vhdCookie)); i >= 0 && len(end)-i >= formatProbe-1 {
		return &FormatError{"vpc"}
	}
	return nil
}
