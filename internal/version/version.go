// Package version tells which build of graft is running.
package version

import "runtime/debug"

// version is set by the linker: -X github.com/graft/graft/internal/version.version=v1.2.3.
var version string

// Get returns the version given to the linker, else the one that the go command recorded, else "devel".
func Get() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}

// UserAgent is how graft names itself to API servers.
func UserAgent() string { return "graft/" + Get() }
