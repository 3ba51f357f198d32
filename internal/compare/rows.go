//go:build linux

package main

import "fmt"

// load is work that both systems are given alike.
type load struct {
	write  bool
	size   int64 // Of one op.
	depth  int   // Ops in flight, for each image if there are any.
	images int   // Zero for plain objects.
}

type row struct {
	name string
	load
	target float64 // The least ratio to Ceph.
	layout layout
}

var smallWrites = load{write: true, size: 4 * kib, depth: 64}

var allRows = []row{
	{"write-4k-64", smallWrites, 5, threeCopies},
	{"write-4k-1", load{true, 4 * kib, 1, 0}, 2.5, threeCopies},
	{"read-4k-64", load{false, 4 * kib, 64, 0}, 3, threeCopies},
	{"read-4k-1", load{false, 4 * kib, 1, 0}, 2, threeCopies},
	{"write-4m-16", load{true, 4 * mib, 16, 0}, 1, threeCopies},
	{"read-4m-16", load{false, 4 * mib, 16, 0}, 1.1, threeCopies},
	{"image-write-4k", load{true, 4 * kib, 128, 1}, 3, threeCopies},
	{"image-read-4k", load{false, 4 * kib, 128, 1}, 2, threeCopies},
	{"image-write-512k", load{true, 512 * kib, 128, 1}, 1, threeCopies},
	{"image-read-512k", load{false, 512 * kib, 128, 1}, 1, threeCopies},
	{"ten-write-4k", load{true, 4 * kib, 13, 10}, 3, threeCopies},
	{"ten-read-4k", load{false, 4 * kib, 13, 10}, 2, threeCopies},
	{"ten-write-512k", load{true, 512 * kib, 13, 10}, 1, threeCopies},
	{"ten-read-512k", load{false, 512 * kib, 13, 10}, 1, threeCopies},
	{"ec-write-4m", load{true, 4 * mib, 16, 0}, 1, erasureCoded},
	{"ec-read-4m", load{false, 4 * mib, 16, 0}, 1, erasureCoded},
	{"ec-image-write-4k", load{true, 4 * kib, 128, 1}, 5, erasureCoded},
	{"s3-put-4k", load{true, 4 * kib, 16, 0}, 8, behindGateway},
	{"s3-get-4k", load{false, 4 * kib, 16, 0}, 2, behindGateway},
	{"s3-put-64m", load{true, 64 * mib, 4, 0}, 1, behindGateway},
	{"s3-get-64m", load{false, 64 * mib, 4, 0}, 1, behindGateway},
}

func (r row) group() string {
	switch r.layout {
	case erasureCoded:
		return "ec"
	case behindGateway:
		return "s3-rows"
	}
	switch r.images {
	case 0:
		return "objects"
	case 1:
		return "image"
	}
	return "ten"
}

// small loads are counted in ops, and the others in MiB.
func (l load) small() bool { return l.size <= 4*kib }

func (l load) verb() string {
	if l.write {
		return "write"
	}
	return "read"
}

// figure turns ops a second into the load's own unit.
func (l load) figure(rate float64) float64 {
	if l.small() {
		return rate
	}
	return rate * float64(l.size) / mib
}

func sizeText(size int64) string {
	if size >= mib {
		return fmt.Sprint(size/mib, " MiB")
	}
	return fmt.Sprint(size/kib, " KiB")
}

func (l load) String() string {
	size := sizeText(l.size)
	ops := l.verb() + "s, MiB/s"
	if l.small() {
		ops = l.verb() + "s/s"
	}
	if l.images == 0 {
		return fmt.Sprintf("%s object %s, %d in flight", size, ops, l.depth)
	}
	order := "sequential"
	if l.small() {
		order = "random"
	}
	if l.images == 1 {
		return fmt.Sprintf("One image, %s %s %s, depth %d", size, order, ops, l.depth)
	}
	return fmt.Sprintf("%d images, %s %s %s, depth %d each", l.images, size, order, ops, l.depth)
}

// pattern is fio's name for the load.
func (l load) pattern() string {
	if l.small() {
		return "rand" + l.verb()
	}
	return l.verb()
}

// objects is how many objects a load reads among, or the most that it may write.
func (o options) objects(s shape, l load) int64 {
	var n int64
	switch {
	case l.write:
		n = s.writeLimit(l) / l.size
	case l.small() && s.layout == behindGateway:
		n = 2000 / o.shrink // Ceph's gateway would take a minute to write more.
	case l.small():
		n = 12_000 / o.shrink
	default:
		n = gib / l.size / o.shrink
	}
	return max(n, int64(l.depth))
}

// imageSize shares 1 GiB among some images, in whole objects.
func (o options) imageSize(images int) int64 {
	return max(2, gib/int64(images)/o.shrink/fillBlock) * fillBlock
}
