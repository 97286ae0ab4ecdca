package settings

import "k8s.io/utils/ptr"

// Isolation says how strictly tenants are isolated from each other.
type Isolation string

// The levels of isolation.
const (
	NoIsolation     Isolation = "none"
	StrictIsolation Isolation = "strict"
)

// Isolate turns single isolation features on or off. A nil field follows Isolation.
type Isolate struct {
	Routes        *bool `json:"routes,omitempty"`
	FunctionPaths *bool `json:"functionPaths,omitempty"`
	PodSpecs      *bool `json:"podSpecs,omitempty"`
	Network       *bool `json:"network,omitempty"`
	Archives      *bool `json:"archives,omitempty"`
}

// Isolated says which isolation features are on.
type Isolated struct {
	Routes, FunctionPaths, PodSpecs, Network, Archives bool
}

// Isolated combines Isolation and Isolate. routes.confine also turns Routes on.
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

// RoutesInForce returns Routes, with Confine also set if route isolation is on.
func (s Settings) RoutesInForce() Routes {
	routes := s.Routes
	routes.Confine = s.Isolated().Routes
	return routes
}
