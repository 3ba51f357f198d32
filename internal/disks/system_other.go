//go:build !linux

package disks

import "io/fs"

func (*Disk) describe(fs.FileInfo) error { return nil }
