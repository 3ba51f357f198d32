//go:build system && linux

package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Each script works in a folder of its own on a mount. $OTHER is that folder on a second
// mount, $LOCAL is scratch space on a disk, and $SOURCE is this repository.
func TestSystemFSTools(t *testing.T) {
	l := startLab(t, "--mons", "1")
	m, other := l.mount(), l.mount()
	source, err := filepath.Abs("../..")
	must(t, err)
	t.Run("tools", func(t *testing.T) {
		for _, name := range []string{"go", "copies", "git", "sqlite", "fio"} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				script, err := filepath.Abs(filepath.Join("testdata", "fs", name+".sh"))
				must(t, err)
				must(t, os.Mkdir(m.path(name), 0o755))
				out := shellIn(t, m.path(name), `. "$SCRIPT"; echo finished`,
					"SCRIPT="+script, "OTHER="+other.path(name), "LOCAL="+t.TempDir(), "SOURCE="+source)
				if !strings.HasSuffix(out, "finished\n") {
					t.Errorf("the script ended early:\n%s", out)
				}
			})
		}
	})
	m.unmount()
	other.unmount()
	l.run("fs", "fsck", "p")
}
