// Package build says which build of Shoal this program is.
package build

import "runtime/debug"

// Version is the module's version, as the Go toolchain stamped it.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
