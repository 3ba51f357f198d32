// Package journal keeps records in a ring of blocks on a device.
//
// Records are written in groups, each of which starts on a fresh block, so a
// torn write cannot harm an earlier one. A group's header checks by itself,
// names the checksum of the header before it, and carries a mark: how far the
// ring was known to be durable when it was written. That is what tells a torn
// tail, which no mark covers, from damage to acknowledged records.
package journal

import (
	"encoding/binary"
	"hash/crc32"
	"math/rand/v2"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/formats"
	"github.com/shoal-storage/shoal/internal/store/device"
)

const (
	headerSize = 64
	version    = formats.Journal

	// RecordOverhead bounds what a record takes beyond its own bytes.
	RecordOverhead = binary.MaxVarintLen32
	// GroupOverhead bounds what a group takes beyond its records.
	GroupOverhead = headerSize + device.BlockSize
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Checksum is the CRC32C of b.
func Checksum(b []byte) uint32 { return crc32.Checksum(b, castagnoli) }

// Ring says where a journal lies.
type Ring struct {
	Device device.Device
	Start  int64 // In bytes.
	Blocks uint64
	// Salt opens every header. It is random and never leaves the disk, so
	// neither an earlier journal nor an object's bytes can pass for a header.
	Salt uint64
}

// Position is a point between two groups. The zero Position starts a new ring.
type Position struct {
	Block   uint64 // Counts on through the laps of the ring.
	Records uint64 // How many records precede it.
	Chain   uint32 // The checksum of the header before it.
}

type header struct {
	salt, nonce uint64
	at          Position
	mark        uint64 // All blocks before this one were durable.
	count       uint32
	length      uint32
	bodySum     uint32
	sum         uint32
}

func (h *header) put(b []byte) {
	le := binary.LittleEndian
	b = b[:0]
	for _, v := range [...]uint64{h.salt, h.nonce, h.at.Block, h.at.Records, h.mark} {
		b = le.AppendUint64(b, v)
	}
	for _, v := range [...]uint32{version, h.at.Chain, h.count, h.length, h.bodySum} {
		b = le.AppendUint32(b, v)
	}
	h.sum = Checksum(b)
	le.PutUint32(b[len(b):headerSize], h.sum)
}

// laterVersion is the version of a sound header that a later release wrote, or else 0.
// Every version keeps the salt, itself and the header's checksum in their places.
func laterVersion(b []byte, salt uint64) uint32 {
	le := binary.LittleEndian
	if v := le.Uint32(b[40:]); le.Uint64(b) == salt && v > version && le.Uint32(b[60:]) == Checksum(b[:headerSize-4]) {
		return v
	}
	return 0
}

func parseHeader(b []byte, salt uint64) (h header, ok bool) {
	le := binary.LittleEndian
	if le.Uint64(b) != salt {
		return h, false
	}
	h = header{
		salt: salt, nonce: le.Uint64(b[8:]), mark: le.Uint64(b[32:]),
		at:    Position{Block: le.Uint64(b[16:]), Records: le.Uint64(b[24:]), Chain: le.Uint32(b[44:])},
		count: le.Uint32(b[48:]), length: le.Uint32(b[52:]), bodySum: le.Uint32(b[56:]), sum: le.Uint32(b[60:]),
	}
	return h, le.Uint32(b[40:]) == version && h.sum == Checksum(b[:headerSize-4])
}

func blocksFor(length uint64) uint64 {
	return (headerSize + length + device.BlockSize - 1) / device.BlockSize
}

func (h *header) end() Position {
	return Position{h.at.Block + blocksFor(uint64(h.length)), h.at.Records + uint64(h.count), h.sum}
}

// Group collects the records of one commit. An empty one is a seal: it only
// puts a mark after the groups before it.
type Group struct {
	b     []byte // Room for the header, then the records.
	count uint32
}

func (g *Group) grow(n int) {
	used := max(len(g.b), headerSize)
	if used+n > cap(g.b) {
		b := buf.Aligned(2 * int(blocksFor(uint64(used+n))) * device.BlockSize)
		copy(b, g.b)
		g.b = b
	}
	g.b = g.b[:used]
}

// Add copies a record into g.
func (g *Group) Add(record []byte) {
	g.grow(RecordOverhead + len(record))
	g.b = codec.Bytes(g.b, record)
	g.count++
}

// Empty reports whether g has no records.
func (g *Group) Empty() bool { return g.count == 0 }

// Blocks is how much of the ring g takes.
func (g *Group) Blocks() uint64 { return blocksFor(uint64(max(len(g.b)-headerSize, 0))) }

// Reset empties g, keeping a buffer of ordinary size.
func (g *Group) Reset() {
	if g.b, g.count = g.b[:0], 0; cap(g.b) > 1<<20 {
		g.b = nil
	}
}

// Writer adds groups to a ring.
type Writer struct {
	ring  Ring
	nonce uint64
	head  Position
}

// NewWriter continues the ring at head, before which everything is durable.
func NewWriter(ring Ring, head Position) *Writer {
	return &Writer{ring: ring, nonce: rand.Uint64(), head: head}
}

// Head is where the next group goes.
func (w *Writer) Head() Position { return w.head }

// Commit writes g and the data that its records name, and flushes once. The
// caller sees to it that g overwrites nothing that is still needed.
func (w *Writer) Commit(g *Group, data []device.Write) error {
	g.grow(0)
	h := header{
		salt: w.ring.Salt, nonce: w.nonce, at: w.head, mark: w.head.Block,
		count: g.count, length: uint32(len(g.b) - headerSize), bodySum: Checksum(g.b[headerSize:]),
	}
	h.put(g.b)
	blocks := g.b[:g.Blocks()*device.BlockSize]
	clear(blocks[len(g.b):])
	for slot := w.head.Block % w.ring.Blocks; len(blocks) > 0; slot = 0 {
		n := min(uint64(len(blocks)), (w.ring.Blocks-slot)*device.BlockSize)
		data = append(data, device.Write{Off: w.ring.Start + int64(slot)*device.BlockSize, Bufs: [][]byte{blocks[:n]}})
		blocks = blocks[n:]
	}
	if err := w.ring.Device.Write(data); err != nil {
		return err
	}
	if err := w.ring.Device.Flush(); err != nil {
		return err
	}
	w.head = h.end()
	return nil
}
