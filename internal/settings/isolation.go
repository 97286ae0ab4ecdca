package settings

import "k8s.io/utils/ptr"

// Isolation says how far tenants are kept from each other.
type Isolation string

// The levels of isolation.
const (
	NoIsolation     Isolation = "none"
	StrictIsolation Isolation = "strict"
)

// Isolate sets each part of the isolation alone. A nil part follows Isolation.
type Isolate struct {
	Routes        *bool `json:"routes,omitempty"`
	FunctionPaths *bool `json:"functionPaths,omitempty"`
	PodSpecs      *bool `json:"podSpecs,omitempty"`
	Network       *bool `json:"network,omitempty"`
	Archives      *bool `json:"archives,omitempty"`
}

// Isolated says which parts of the isolation are on.
type Isolated struct {
	Routes, FunctionPaths, PodSpecs, Network, Archives bool
}

// Isolated resolves Isolation and Isolate. routes.confine turns the first part on too.
func (s Settings) Isolated() Isolated {
	on := func(part *bool) bool { return ptr.Deref(part, s.Isolation == StrictIsolation) }
	return Isolated{
		Routes:        on(s.Isolate.Routes) || s.Routes.Confine,
		FunctionPaths: on(s.Isolate.FunctionPaths),
		PodSpecs:      on(s.Isolate.PodSpecs),
		Network:       on(s.Isolate.Network),
		Archives:      on(s.Isolate.Archives),
	}
}

// RoutesInForce is Routes, with the confinement that isolation asks for.
func (s Settings) RoutesInForce() Routes {
	routes := s.Routes
	routes.Confine = s.Isolated().Routes
	return routes
}
