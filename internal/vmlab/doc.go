// Package vmlab runs a cluster on three emulated machines, each with its own
// kernel, clock and disks. It needs Linux on amd64, and no privilege.
package vmlab
