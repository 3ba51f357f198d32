// Package nbddev attaches the Linux kernel's /dev/nbdN devices to an NBD server
// in this process. A device outlives its server: its I/O waits for the next one.
package nbddev
