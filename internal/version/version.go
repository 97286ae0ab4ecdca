// Package version holds the version of this build of nswatcher.
// The CLI prints it, and sidecars publish it on their Leases.
package version

// Version is set by the linker in a release.
var Version = "0.1.0-dev"
