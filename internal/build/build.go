// Package build says which build of Shoal this program is.
package build

import "runtime/debug"

// scripts/dist sets these through the linker, so that a binary agrees with its
// package. The toolchain's own stamp is missing in a git worktree or a tarball.
var version, commit string

// Version is the release, or else the module's version as the Go toolchain stamped it.
func Version() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

// Commit is the revision that was built, or "" if that is not known.
func Commit() string {
	if info, ok := debug.ReadBuildInfo(); ok && commit == "" {
		for _, s := range info.Settings {
			if s.Key == "vcs.revision" {
				return s.Value
			}
		}
	}
	return commit
}
