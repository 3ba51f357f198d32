package nbddev

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/mdlayher/genetlink"
	"github.com/mdlayher/netlink"
)

// The numbers of linux/nbd-netlink.h.
const (
	cmdConnect     = 1
	cmdDisconnect  = 2
	cmdReconfigure = 3

	attrIndex       = 1
	attrSize        = 2
	attrBlockSize   = 3
	attrTimeout     = 4
	attrServerFlags = 5
	attrSockets     = 7
	attrDeadTimeout = 8
	attrBackend     = 10

	attrSocketItem = 1
	attrSocketFD   = 1
)

// SectorSize is the unit of a device's size.
const SectorSize = 512

// deadTimeout is how long I/O waits for a connection. An outage of any length
// is to pause it and not fail it, and the kernel has no number for forever.
const deadTimeout = 365 * 24 * time.Hour

var (
	errNoDriver = errors.New(`the kernel's NBD driver is not loaded; run "modprobe nbd". If there is no such module, as in most containers, use "shoal rbd serve" with qemu or nbdfuse`)
	errNotRoot  = errors.New("only root can attach and detach NBD devices; run the command with sudo")
)

// Check says what is missing for devices to be attached.
func Check() error {
	// Asking for the family makes the kernel load the module, if it has one.
	c, _, err := dial()
	if err == nil {
		err = c.Close()
	}
	if os.Geteuid() != 0 {
		return errors.Join(err, errNotRoot)
	}
	return err
}

func dial() (*genetlink.Conn, genetlink.Family, error) {
	c, err := genetlink.Dial(nil)
	if err != nil {
		return nil, genetlink.Family{}, fmt.Errorf("%w (%w)", errNoDriver, err)
	}
	family, err := c.GetFamily("nbd")
	if err == nil {
		return c, family, nil
	}
	_ = c.Close()
	if _, loaded := os.Stat("/sys/module/nbd"); loaded == nil {
		return nil, family, fmt.Errorf("the NBD driver is loaded, but out of reach (%w); run the command in the host's network namespace", err)
	}
	return nil, family, errNoDriver
}

// call returns the attributes of the reply, which only cmdConnect has.
func call(command uint8, fill func(*netlink.AttributeEncoder)) ([]byte, error) {
	attrs := netlink.NewAttributeEncoder()
	fill(attrs)
	data, err := attrs.Encode()
	if err != nil {
		return nil, err
	}
	c, family, err := dial()
	if err != nil {
		return nil, err
	}
	defer c.Close()
	flags := netlink.Request
	if command != cmdConnect {
		flags |= netlink.Acknowledge
	}
	message := genetlink.Message{Header: genetlink.Header{Command: command, Version: family.Version}, Data: data}
	replies, err := c.Execute(message, family.ID, flags)
	switch {
	case errors.Is(err, fs.ErrPermission):
		return nil, errors.New("the kernel refused; NBD devices need root with the capability CAP_SYS_ADMIN")
	case err != nil || len(replies) == 0:
		return nil, err
	}
	return replies[0].Data, nil
}

func putSockets(attrs *netlink.AttributeEncoder, links ...*link) {
	attrs.Nested(attrSockets, func(list *netlink.AttributeEncoder) error {
		for _, l := range links {
			list.Nested(attrSocketItem, func(item *netlink.AttributeEncoder) error {
				item.Uint32(attrSocketFD, uint32(l.kernel.Fd()))
				return nil
			})
		}
		return nil
	})
}

// connect returns the device's index. The kernel picks one if index is negative.
func connect(index int, label string, resend time.Duration, links []*link) (int, error) {
	reply, err := call(cmdConnect, func(attrs *netlink.AttributeEncoder) {
		if index >= 0 {
			attrs.Uint32(attrIndex, uint32(index))
		}
		attrs.Uint64(attrSize, links[0].size&^(SectorSize-1))
		attrs.Uint64(attrBlockSize, SectorSize)
		attrs.Uint64(attrServerFlags, uint64(links[0].flags))
		attrs.Uint64(attrTimeout, seconds(resend))
		attrs.Uint64(attrDeadTimeout, seconds(deadTimeout))
		attrs.String(attrBackend, label)
		putSockets(attrs, links...)
	})
	if err != nil {
		return 0, err
	}
	attrs, err := netlink.NewAttributeDecoder(reply)
	for err == nil && attrs.Next() {
		if attrs.Type() == attrIndex {
			return int(attrs.Uint32()), attrs.Err()
		}
	}
	return 0, errors.Join(errors.New("the kernel's reply names no device"), err)
}

func seconds(d time.Duration) uint64 { return uint64((d + time.Second - 1) / time.Second) }

// reconfigure fails with EINVAL unless the device is still attached under its label.
func (d Device) reconfigure(fill func(*netlink.AttributeEncoder)) error {
	_, err := call(cmdReconfigure, func(attrs *netlink.AttributeEncoder) {
		attrs.Uint32(attrIndex, uint32(d.Index))
		attrs.String(attrBackend, d.Label)
		fill(attrs)
	})
	return err
}

func (d Device) disconnect() error {
	_, err := call(cmdDisconnect, func(attrs *netlink.AttributeEncoder) { attrs.Uint32(attrIndex, uint32(d.Index)) })
	return err
}
