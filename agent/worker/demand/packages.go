package demand

import (
	"k8s.io/client-go/rest"

	"nswatcher/internal/fission"
)

// PackageWatch is the Watch of Packages, which also finds them by name. A second watch would read all tenants' code again.
type PackageWatch struct{ watch[packageSpec] }

// WatchPackages follows Packages in all namespaces.
func WatchPackages(config *rest.Config) (PackageWatch, error) {
	packages, err := Packages.Watch(config)
	if err != nil {
		return PackageWatch{}, err
	}
	return PackageWatch{packages.(watch[packageSpec])}, nil
}

// Has reports whether the Package exists.
func (w PackageWatch) Has(reference fission.Reference) bool {
	_, found := w.Get(reference.Namespace, reference.Name)
	return found
}
