package volume

import (
	"maps"
	"time"

	"github.com/shoal-storage/shoal/internal/fs/meta"
)

// The kernel answers ESTALE by walking the path afresh and repeating the call, but only once.

// refusalTime is longer than that takes on any cluster that answers.
const refusalTime = time.Minute

// Refused notes that a thread's call has given ESTALE.
func (v *Volume) Refused(thread uint32) {
	v.mu.Lock()
	defer v.mu.Unlock()
	maps.DeleteFunc(v.refused, func(_ uint32, at time.Time) bool { return time.Since(at) > refusalTime })
	v.refused[thread] = time.Now()
}

// needsLookup reports whether an open is to be repeated, so that the kernel learns the size
// that another mount has given the file. sendfile, copy_file_range and mmap go by the size
// that it has, even after it was told to forget that. Threads that cannot be told apart are 0.
func (v *Volume) needsLookup(thread uint32, n *node, inode *meta.Inode) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	_, lastTry := v.refused[thread]
	delete(v.refused, thread)
	return !lastTry && thread != 0 && inode.Nlink > 0 && n.sizeOf < inode.Stamp
}
