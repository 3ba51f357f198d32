// Package crashdev is a device in memory that loses power on demand, and then
// drops, tears and reorders what was not flushed. Only tests link it.
package crashdev

import (
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/store/device"
)

const sectorSize = 512

// ErrPowerLost is what a device answers once it has crashed.
var ErrPowerLost = errors.New("the device lost power")

// Op is a call that a Hook sees.
type Op int

// The calls that change a device.
const (
	Write Op = iota
	Flush
)

// Hook runs before a write or flush, with no lock held. Its error fails the call.
type Hook func(Op) error

// Block is a write of one block that was not flushed.
type Block struct {
	Off  int64
	Data []byte
}

// Device implements device.Device, where its methods are described, and
// panics on I/O that O_DIRECT would refuse.
type Device struct {
	mu         sync.Mutex
	visible    [][]byte // By block; nil is zeros. A block's bytes never change.
	durable    [][]byte
	unflushed  []Block
	unreadable map[int64]bool // By block.
	hook       Hook
	dead       bool
}

// New returns a device full of zeros.
func New(size int64) *Device {
	n := size / device.BlockSize
	return &Device{visible: make([][]byte, n), durable: make([][]byte, n), unreadable: map[int64]bool{}}
}

// SetHook replaces the hook.
func (d *Device) SetHook(h Hook) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.hook = h
}

func (d *Device) before(op Op) error {
	d.mu.Lock()
	hook := d.hook
	d.mu.Unlock()
	if hook == nil {
		return nil
	}
	return hook(op)
}

func checkAligned(p []byte, off int64) {
	if off%device.BlockSize != 0 || len(p)%device.BlockSize != 0 || len(p) == 0 || !buf.IsAligned(p) {
		panic("crashdev: misaligned I/O")
	}
}

// Size implements device.Device.
func (d *Device) Size() int64 { return int64(len(d.visible)) * device.BlockSize }

// ReadAt implements device.Device.
func (d *Device) ReadAt(p []byte, off int64) error {
	checkAligned(p, off)
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.dead {
		return ErrPowerLost
	}
	for block := range slices.Chunk(p, device.BlockSize) {
		if d.unreadable[off/device.BlockSize] {
			return syscall.EIO
		}
		clear(block[copy(block, d.visible[off/device.BlockSize]):])
		off += device.BlockSize
	}
	return nil
}

// StartRead implements device.Device.
func (d *Device) StartRead(r device.Read) { r.Done(d.ReadAt(r.Buf, r.Off)) }

// Write implements device.Device.
func (d *Device) Write(writes []device.Write) error {
	if err := d.before(Write); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.dead {
		return ErrPowerLost
	}
	for _, w := range writes {
		for _, p := range w.Bufs {
			checkAligned(p, w.Off)
			for block := range slices.Chunk(slices.Clone(p), device.BlockSize) {
				d.visible[w.Off/device.BlockSize] = block
				delete(d.unreadable, w.Off/device.BlockSize)
				d.unflushed = append(d.unflushed, Block{w.Off, block})
				w.Off += device.BlockSize
			}
		}
	}
	return nil
}

// Flush implements device.Device.
func (d *Device) Flush() error {
	if err := d.before(Flush); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.dead {
		return ErrPowerLost
	}
	for _, b := range d.unflushed {
		d.durable[b.Off/device.BlockSize] = b.Data
	}
	d.unflushed = nil
	return nil
}

// Close implements device.Device. The content stays.
func (d *Device) Close() error { return nil }

// Unflushed is the number of bytes written since the last flush.
func (d *Device) Unflushed() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.unflushed) * device.BlockSize
}

// Durable reports whether the block at off durably holds anything but zeros.
func (d *Device) Durable(off int64) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.ContainsFunc(d.durable[off/device.BlockSize], func(b byte) bool { return b != 0 })
}

// Rot flips a bit of the durable byte at off.
func (d *Device) Rot(off int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	i := off / device.BlockSize
	block := make([]byte, device.BlockSize)
	copy(block, d.durable[i])
	block[off%device.BlockSize] ^= 0x10
	d.visible[i], d.durable[i] = block, block
}

// Spoil makes reads of the block at off fail with EIO until it is written.
func (d *Device) Spoil(off int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.unreadable[off/device.BlockSize] = true
}

// Restart ends d as the death of its process would, and returns the device that
// the next process finds: unflushed writes show, and can still be lost.
func (d *Device) Restart() *Device { return d.clone(true) }

// Clone returns a copy of d, which goes on.
func (d *Device) Clone() *Device { return d.clone(false) }

func (d *Device) clone(die bool) *Device {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.dead = d.dead || die
	return &Device{
		visible: slices.Clone(d.visible), durable: slices.Clone(d.durable), unflushed: slices.Clone(d.unflushed),
		unreadable: maps.Clone(d.unreadable),
	}
}

// CrashKeeping cuts the power, and returns the device as it comes back. Of each
// unflushed block, it has the sectors whose bits keep sets.
func (d *Device) CrashKeeping(keep func(Block) (sectors uint8)) *Device {
	next := d.Restart()
	for _, b := range next.unflushed {
		i, sectors := b.Off/device.BlockSize, keep(b)
		block := make([]byte, device.BlockSize)
		copy(block, next.durable[i])
		for s := range device.BlockSize / sectorSize {
			if sectors&(1<<s) != 0 {
				copy(block[s*sectorSize:], b.Data[s*sectorSize:(s+1)*sectorSize])
			}
		}
		next.durable[i] = block
	}
	next.visible, next.unflushed = slices.Clone(next.durable), nil
	return next
}

// Crash is CrashKeeping with random damage, from none to total. Light damage is
// the harder case, since it leaves groups that nearly check.
func (d *Device) Crash(rng *rand.Rand) *Device {
	damage := []float64{0, 0.02, 0.1, 0.3, 0.6, 1}[rng.IntN(6)]
	return d.CrashKeeping(func(Block) uint8 {
		switch {
		case rng.Float64() >= damage:
			return 0xff
		case rng.IntN(2) == 0:
			return 0
		}
		return uint8(rng.Uint32())
	})
}
