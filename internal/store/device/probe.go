package device

import "github.com/shoal-storage/shoal/internal/buf"

// A signature is the magic number that another program's format has at a fixed
// place. More telling ones come first: a boot sector also looks like an MBR.
type signature struct {
	off   int
	magic string
	what  string
}

const raidMagic, raidMember = "\xfc\x4e\x2b\xa9", "a Linux RAID member"

var signatures = []signature{
	{0, "bluestore block device", "a Ceph OSD"},
	{0, "XFSB", "an XFS file system"},
	{0x10040, "_BHRfS_M", "a Btrfs file system"},
	{0x400, "\x10\x20\xf5\xf2", "an F2FS file system"},
	{3, "NTFS    ", "an NTFS file system"},
	{3, "EXFAT   ", "an exFAT file system"},
	{0x52, "FAT32   ", "a FAT file system"},
	{0x36, "FAT16   ", "a FAT file system"},
	{0x36, "FAT12   ", "a FAT file system"},
	{0x20, "NXSB", "an APFS container"},
	{0x400, "H+\x00\x04", "an HFS+ file system"},
	{0x8001, "CD001", "an ISO 9660 file system"},
	{0, "hsqs", "a SquashFS file system"},
	{0x20000, "\x0c\xb1\xba\x00\x00\x00\x00\x00", "a ZFS pool"},
	{0x1018, "\xc6\x85\x73\xf6", "a bcache or bcachefs volume"},
	{0, "LUKS\xba\xbe", "a LUKS encrypted volume"},
	{0, "LABELONE", "an LVM physical volume"},
	{512, "LABELONE", "an LVM physical volume"},
	{1024, "LABELONE", "an LVM physical volume"},
	{1536, "LABELONE", "an LVM physical volume"},
	{0, raidMagic, raidMember},
	{4096, raidMagic, raidMember},
	{4096 - 10, "SWAPSPACE2", "a swap area"},
	{16384 - 10, "SWAPSPACE2", "a swap area"},
	{65536 - 10, "SWAPSPACE2", "a swap area"},
	{0, "QFI\xfb", "a qcow2 disk image"},
	{512, "EFI PART", "a GPT partition table"},
	{4096, "EFI PART", "a GPT partition table"},
	{0x438, "\x53\xef", "an ext2, ext3 or ext4 file system"},
	{510, "\x55\xaa", "an MBR partition table"},
}

// ProbeEnd names what a device holds that leaves no mark at its start, or returns "".
// Linux RAID has its superblock near the end in formats 0.90 and 1.0.
func ProbeEnd(size int64, readAt func(p []byte, off int64) error) (string, error) {
	block := buf.Aligned(BlockSize)
	for _, off := range []int64{size&^0xffff - 0x10000, (size - 0x2000) &^ 0xfff} {
		if off < 0 {
			continue
		}
		if err := readAt(block, off); err != nil {
			return "", err
		}
		if string(block[:len(raidMagic)]) == raidMagic {
			return raidMember, nil
		}
	}
	return "", nil
}

// Probe names what a device holds, judging by its first MiB, or returns "".
func Probe(head []byte) string {
	for _, s := range signatures {
		if end := s.off + len(s.magic); end <= len(head) && string(head[s.off:end]) == s.magic {
			return s.what
		}
	}
	return ""
}
