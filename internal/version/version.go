// Package version says which build this is.
package version

import "runtime/debug"

// stamped is set by `make dist` and the Dockerfile, with -ldflags=-X.
var stamped string

// String returns the stamped version, else the one that the go command recorded, else "dev".
func String() string {
	if stamped != "" {
		return stamped
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}
