// Package rbd keeps block images, such as the disks of virtual machines, in a pool.
//
// An image is thin: only what was written takes space, and operations on it take
// time in proportion to that. Snapshots and clones share their data with it.
//
// Open gives an Image to read and write. It has no cache, so a write that returns
// nil is durable. One Image at a time may write, the owner; any number may read.
// The functions that take an image's name work whether or not it has an owner:
// they ask the owner, or own the image for a moment themselves.
//
// Every operation survives a crash. Repeating it, or the image's next owner,
// finishes it. Calls wait out an outage of the cluster until their context ends.
package rbd
