package fission

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"

	"k8s.io/client-go/rest"
)

// PackageWatch is the NeedWatch of Packages, which also finds them by name. A second watch would read all tenants' code again.
type PackageWatch struct{ needWatch[packageSpec] }

// WatchPackages follows Packages in all namespaces.
func WatchPackages(config *rest.Config) (PackageWatch, error) {
	packages, err := PackageNeeds.Watch(config)
	if err != nil {
		return PackageWatch{}, err
	}
	return PackageWatch{packages.(needWatch[packageSpec])}, nil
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
	if build := found.Status.Build; build != "succeeded" && build != "none" {
		code.Build = cmp.Or(build, pending)
	}
	return code, true
}

// archiveDigest stands for an archive, so that no cache holds tenants' code.
type archiveDigest struct {
	sum string
	// isUnverified is true for a URL without a checksum.
	isUnverified bool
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
	return nil
}
