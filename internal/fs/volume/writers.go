package volume

import "github.com/shoal-storage/shoal/internal/fs/meta"

// OpenForWriting lists the files of which the kernel may have dirty pages.
func (v *Volume) OpenForWriting() (inos []meta.Ino) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for ino, n := range v.nodes {
		if n.file != nil && n.file.writers > 0 {
			inos = append(inos, ino)
		}
	}
	return inos
}
