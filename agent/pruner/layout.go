package pruner

import (
	"cmp"
	"path"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/version"

	"nswatcher/agent/sidecar"
	"nswatcher/internal/fission"
)

// tenantsFolder holds a folder for each namespace, from Fission 1.27 on.
const tenantsFolder = "_tenant_/"

// uploadPattern is a random (version 4) UUID, the only name that Fission gives an upload.
var uploadPattern = regexp.MustCompile(`^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$`)

// layout says where this install of Fission writes its archives. The storage service lists more
// than that: every key that starts with the text of its subDir, at any depth.
type layout struct {
	// prefix is empty or ends with a slash.
	prefix     string
	hasTenants bool
}

// layoutOf reads the Fission container's arguments and variables as the storage service does.
func layoutOf(container sidecar.FissionContainer) layout {
	folder := path.Join("/fission", cmp.Or(container.Getenv("SUBDIR"), "fission-functions"))
	if fission.Flag(container.Command, "--storageType") == "s3" {
		folder = container.Getenv("STORAGE_S3_SUB_DIR")
	}
	// Join a dummy name to clean the path as an upload does, even if the folder is "", "." or "/".
	prefix, _ := path.Split(path.Join(folder, "name"))
	installed, err := version.ParseGeneric(container.Version)
	return layout{prefix: prefix, hasTenants: err == nil && installed.AtLeast(version.MajorMinor(1, 27))}
}

// nameOf extracts the archive's name. It returns false for an id that this install could not have written.
func (l layout) nameOf(id string) (fission.ArchiveName, bool) {
	name, inside := strings.CutPrefix(id, l.prefix)
	if !inside {
		// Some S3 servers drop the leading slash of a key, and of the prefix that they list by.
		name, inside = strings.CutPrefix(id, strings.TrimPrefix(l.prefix, "/"))
	}
	if scoped, found := strings.CutPrefix(name, tenantsFolder); found && l.hasTenants {
		var namespace string
		namespace, name, _ = strings.Cut(scoped, "/")
		inside = inside && len(validation.IsDNS1123Label(namespace)) == 0
	}
	return fission.ArchiveName(name), inside && uploadPattern.MatchString(name)
}
