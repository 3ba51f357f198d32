// Package mount offers a volume to the Linux kernel through FUSE.
package mount
