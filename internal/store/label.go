package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/formats"
	"github.com/shoal-storage/shoal/internal/store/alloc"
	"github.com/shoal-storage/shoal/internal/store/device"
	"github.com/shoal-storage/shoal/internal/store/journal"
	"github.com/shoal-storage/shoal/rados"
)

// Label says whose disk a device is.
type Label struct {
	Cluster rados.UUID
	OSD     rados.OSDID
	Disk    rados.UUID // Tells one formatting of an OSD's disk from another.
	Size    int64      // Bytes of the device that the store uses.
}

const (
	blockSize = device.BlockSize

	// formatVersion covers the label, the journal's records and the index's rows.
	formatVersion = formats.Store

	labelMagic = "Shoal OSD label\n"
	labelSize  = 80

	// headSize is the start of the device, which holds only the labels. Wiping
	// the first MiB, as people do to reuse a disk, removes both.
	headSize = 1 << 20

	minRing = 256 << 10
	maxRing = 64 << 20
)

var labelOffsets = [...]int64{0, headSize - blockSize}

// superblock is all that the label block holds.
type superblock struct {
	Label
	salt       uint64 // See journal.Ring. It also ties the index to the device.
	ringBlocks uint64
}

func ringBlocksFor(size int64) uint64 { return uint64(min(max(size/32, minRing), maxRing)) / blockSize }

func (sb superblock) ring(dev device.Device) journal.Ring {
	return journal.Ring{Device: dev, Start: headSize, Blocks: sb.ringBlocks, Salt: sb.salt}
}

// area is the blocks that hold extents.
func (sb superblock) area() alloc.Extent {
	start := headSize/blockSize + sb.ringBlocks
	return alloc.Extent{Start: start, Len: uint64(sb.Size)/blockSize - start}
}

// encode leaves all but the first bytes zero, so that nothing in the block
// resembles a partition table or a file system.
func (sb superblock) encode() []byte {
	le := binary.LittleEndian
	block := buf.Aligned(blockSize)
	b := le.AppendUint32(append(block[:0], labelMagic...), formatVersion)
	b = append(append(le.AppendUint32(b, uint32(sb.OSD)), sb.Cluster[:]...), sb.Disk[:]...)
	b = le.AppendUint32(le.AppendUint64(le.AppendUint64(b, uint64(sb.Size)), sb.salt), uint32(sb.ringBlocks))
	le.PutUint32(block[labelSize-4:], journal.Checksum(b))
	return block
}

var (
	errNoLabel  = errors.New("it has no Shoal label: it was never formatted, or has been wiped")
	errBadLabel = rados.Errorf(rados.Corrupt, "its label is damaged")
)

func decodeSuperblock(b []byte) (sb superblock, err error) {
	le := binary.LittleEndian
	switch {
	case len(b) < labelSize || !bytes.HasPrefix(b, []byte(labelMagic)):
		return sb, errNoLabel
	case le.Uint32(b[labelSize-4:]) != journal.Checksum(b[:labelSize-4]):
		return sb, errBadLabel
	case le.Uint32(b[16:]) != formatVersion:
		return sb, rados.Errorf(rados.Unsupported,
			"it has format version %d, and this program reads version %d: run the release that wrote it, or a later one",
			le.Uint32(b[16:]), formatVersion)
	}
	sb = superblock{
		Label: Label{
			OSD: rados.OSDID(le.Uint32(b[20:])), Cluster: rados.UUID(b[24:40]), Disk: rados.UUID(b[40:56]),
			Size: int64(le.Uint64(b[56:])),
		},
		salt: le.Uint64(b[64:]), ringBlocks: uint64(le.Uint32(b[72:])),
	}
	if ring := int64(sb.ringBlocks) * blockSize; ring < minRing || ring > maxRing || sb.Size < headSize+ring+blockSize {
		return superblock{}, errBadLabel
	}
	return sb, nil
}

// readLabels returns the label, and whether both of its copies are good.
func readLabels(dev labelSource) (sb superblock, both bool, err error) {
	if dev.Size() < headSize {
		return sb, false, errNoLabel
	}
	var good []superblock
	failure := errNoLabel
	block := buf.Aligned(blockSize)
	for _, off := range labelOffsets {
		if err = dev.ReadAt(block, off); err == nil {
			sb, err = decodeSuperblock(block)
		}
		switch {
		case err == nil:
			good = append(good, sb)
		case errors.Is(err, rados.Unsupported):
			return sb, false, err
		case err != errNoLabel:
			failure = err
		}
	}
	if len(good) == 0 {
		return sb, false, failure
	}
	if good[0] != good[len(good)-1] {
		return sb, false, rados.Errorf(rados.Corrupt, "its two labels differ")
	}
	return good[0], len(good) == len(labelOffsets), nil
}

// readOwnLabels is readLabels for a device that must belong to want's OSD.
func readOwnLabels(dev device.Device, want Label) (sb superblock, both bool, err error) {
	if sb, both, err = readLabels(dev); err == nil && (sb.Cluster != want.Cluster || sb.OSD != want.OSD) {
		err = fmt.Errorf("it holds %s, not %s: check the device's path in the OSD's config", sb.owner(), want.owner())
	}
	return sb, both, err
}

// writeLabels flushes after each copy, so that a crash tears one at most.
func writeLabels(dev device.Device, sb superblock) error {
	for _, off := range labelOffsets {
		if err := dev.Write([]device.Write{{Off: off, Bufs: [][]byte{sb.encode()}}}); err != nil {
			return err
		}
		if err := dev.Flush(); err != nil {
			return err
		}
	}
	return nil
}

// repairLabels rewrites a damaged copy. It refuses if another program has put
// its own signature there, since the device then has a new owner.
func repairLabels(dev device.Device, sb superblock) error {
	head := buf.Aligned(headSize)
	if dev.ReadAt(head, 0) == nil {
		if what := device.Probe(head); what != "" {
			return fmt.Errorf("it now holds %s, beside the remains of %s", what, sb.owner())
		}
	}
	block := buf.Aligned(blockSize)
	for _, off := range labelOffsets {
		if dev.ReadAt(block, off) == nil && bytes.Equal(block, sb.encode()) {
			continue
		}
		if err := dev.Write([]device.Write{{Off: off, Bufs: [][]byte{sb.encode()}}}); err != nil {
			return err
		}
	}
	return dev.Flush()
}

func (l Label) owner() string { return fmt.Sprintf("osd.%d of cluster %s", l.OSD, l.Cluster) }
