package settings

import (
	"k8s.io/utils/ptr"
)

// Isolation says how strictly tenants are isolated from each other.
type Isolation string

// The levels of isolation.
const (
	NoIsolation       Isolation = "none"
	StandardIsolation Isolation = "standard"
	StrictIsolation   Isolation = "strict"
)

// Isolate turns single isolation features on or off. A nil field follows Isolation.
type Isolate struct {
	Routes        *bool `json:"routes,omitempty"`
	FunctionPaths *bool `json:"functionPaths,omitempty"`
	PodSpecs      *bool `json:"podSpecs,omitempty"`
	Network       *bool `json:"network,omitempty"`
	Archives      *bool `json:"archives,omitempty"`
}

// Reach says where an isolation feature applies.
type Reach int

// The reaches.
const (
	Off Reach = iota
	// OutsideStatic leaves static namespaces as stock Fission has them.
	OutsideStatic
	Everywhere
)

// Isolated says which isolation features are on. PodSpecs restricts ServiceAccounts only when it applies Everywhere.
type Isolated struct {
	Routes, Archives                 bool
	FunctionPaths, PodSpecs, Network Reach
}

// Isolated combines Isolation and Isolate. A feature that is turned on by name is as it is under StrictIsolation.
// The chart's _helpers.tpl has the same rule.
func (s Settings) Isolated() Isolated {
	reach := func(feature *bool) Reach {
		switch {
		case ptr.Deref(feature, s.Isolation == StrictIsolation):
			return Everywhere
		case feature == nil && s.Isolation == StandardIsolation:
			return OutsideStatic
		default:
			return Off
		}
	}
	return Isolated{
		Routes:        reach(s.Isolate.Routes) == Everywhere || s.Routes.Confine,
		Archives:      reach(s.Isolate.Archives) != Off,
		FunctionPaths: reach(s.Isolate.FunctionPaths),
		PodSpecs:      reach(s.Isolate.PodSpecs),
		Network:       reach(s.Isolate.Network),
	}
}

// RoutesInForce returns Routes, with Confine also set if route isolation is on.
func (s Settings) RoutesInForce() Routes {
	routes := s.Routes
	routes.Confine = s.Isolated().Routes
	return routes
}
