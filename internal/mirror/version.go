package mirror

import "strconv"

// Version is a numeric resourceVersion. A cache fed by both a watch and its own writes keeps the higher one.
type Version uint64

// VersionOf reads a resourceVersion. It is zero for one that is not a number.
func VersionOf(resourceVersion string) Version {
	version, _ := strconv.ParseUint(resourceVersion, 10, 64)
	return Version(version)
}
