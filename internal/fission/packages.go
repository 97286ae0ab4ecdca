package fission

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"

	"k8s.io/client-go/rest"
)

// Package is a function's code, or the source that it is built from.
type Package = Object[PackageSpec]

// Packages is their kind.
var Packages = Kind[PackageSpec]{Name: "Package", Resource: "packages"}

// PackageSpec has a digest in place of each archive.
type PackageSpec struct {
	Environment  Reference     `json:"environment"`
	Source       archiveDigest `json:"source"`
	Deployment   archiveDigest `json:"deployment"`
	BuildCommand string        `json:"buildcmd"`
}

// The build statuses of a Package.
const (
	BuildPending   = "pending"
	BuildRunning   = "running"
	BuildSucceeded = "succeeded"
	BuildFailed    = "failed"
	// BuildNone means that the Package came with its deployment archive.
	BuildNone = "none"
)

// HasBuilder reports whether Fission runs a builder for the Environment.
func (s EnvironmentSpec) HasBuilder() bool { return s.Version != 1 && s.Builder.Image != "" }

// PackageWatch is the NeedWatch of Packages, which also finds them by name. A second watch would read all tenants' code again.
type PackageWatch struct{ needWatch[PackageSpec] }

// WatchPackages follows Packages in all namespaces.
func WatchPackages(config *rest.Config) (PackageWatch, error) {
	return WatchPackagesWith(config, trimObject)
}

// WatchPackagesWith is WatchPackages with another choice of what to drop.
func WatchPackagesWith(config *rest.Config, trim func(*Package)) (PackageWatch, error) {
	packages, err := Packages.MirrorWith(config, trim)
	return PackageWatch{needWatch[PackageSpec]{Mirror: packages, kindRule: kindRule[PackageSpec]{kind: Packages, rule: ofPackage}}}, err
}

// Has reports whether the Package exists.
func (w PackageWatch) Has(reference Reference) bool {
	_, found := w.Get(reference.Namespace, reference.Name)
	return found
}

// Code describes what a Package gives a function to run.
type Code struct {
	// Digest changes with the code.
	Digest string
	// Build is the Package's status while it has no code that can be fetched: pending, running or failed.
	Build string
}

// Code returns false if the Package does not exist.
func (w PackageWatch) Code(reference PackageReference) (Code, bool) {
	found, exists := w.Get(reference.Namespace, reference.Name)
	if !exists {
		return Code{}, false
	}
	code := Code{Digest: found.Spec.Deployment.sum}
	if found.Spec.Deployment.isUnverified {
		// What such a URL serves can change unseen. Updating the Function is then the user's only way to say so.
		code.Digest += reference.ResourceVersion
	}
	if build := found.Status.Build; build != BuildSucceeded && build != BuildNone {
		code.Build = cmp.Or(build, BuildPending)
	}
	return code, true
}

// archiveDigest stands for an archive, so that no cache holds tenants' code.
type archiveDigest struct {
	sum        string
	hasContent bool
	// isUnverified is true for a URL without a checksum.
	isUnverified bool
}

// Digest is empty for an archive that has neither a literal nor a URL.
func (a archiveDigest) Digest() string {
	if !a.hasContent {
		return ""
	}
	return a.sum
}

func (a *archiveDigest) UnmarshalJSON(data []byte) error {
	var archive struct {
		Literal  json.RawMessage `json:"literal"`
		URL      string          `json:"url"`
		Checksum struct {
			Sum string `json:"sum"`
		} `json:"checksum"`
	}
	_ = json.Unmarshal(data, &archive) // One tenant's object must not break the list of all.
	sum := sha256.Sum256(slices.Concat(archive.Literal, []byte(archive.URL+" "+archive.Checksum.Sum)))
	*a = archiveDigest{sum: hex.EncodeToString(sum[:16]), isUnverified: archive.URL != "" && archive.Checksum.Sum == ""}
	a.hasContent = archive.URL != "" || !slices.Contains([]string{"", `""`, "null"}, string(archive.Literal))
	return nil
}
