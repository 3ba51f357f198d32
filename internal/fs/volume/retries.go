package volume

import (
	"maps"
	"time"

	"github.com/shoal-storage/shoal/internal/fs/meta"
)

// The kernel answers ESTALE by walking the path afresh and repeating the call, but only once.

// refusalTime is longer than that takes on any cluster that answers.
const refusalTime = time.Minute

// refusal is an ESTALE that a thread has got, in a call that may have been an open.
type refusal struct {
	at    time.Time
	found meta.Ino // The file that the repeated walk has led to.
}

// Refused notes that a thread's call has given ESTALE.
func (v *Volume) Refused(thread uint32) {
	v.mu.Lock()
	defer v.mu.Unlock()
	maps.DeleteFunc(v.refused, func(_ uint32, r refusal) bool { return time.Since(r.at) > refusalTime })
	v.refused[thread] = refusal{at: time.Now()}
}

// lookedUp follows a repeated walk. After a failure a is zero.
func (v *Volume) lookedUp(thread uint32, a Attr) {
	v.mu.Lock()
	defer v.mu.Unlock()
	switch r, ok := v.refused[thread]; {
	case !ok:
	case a.Ino == 0, r.found != 0: // That call is over.
		delete(v.refused, thread)
	case a.Type() == meta.TypeFile:
		v.refused[thread] = refusal{r.at, a.Ino}
	}
}

// needsLookup reports whether an open is to be repeated, so that the kernel learns the size
// that another mount has given the file. sendfile, copy_file_range and mmap go by the size
// that it has, even after it was told to forget that. Threads that cannot be told apart are 0.
func (v *Volume) needsLookup(thread uint32, n *node, inode *meta.Inode) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	lastTry := v.refused[thread].found == n.ino
	delete(v.refused, thread)
	return !lastTry && thread != 0 && inode.Nlink > 0 && n.sizeOf < inode.Stamp
}
