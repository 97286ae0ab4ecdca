// Package heartbeat is what a component's leading sidecar says of itself on its Lease.
package heartbeat

import (
	"encoding/json"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"

	"nswatcher/internal/fission"
	"nswatcher/internal/names"
)

// Annotation holds a Beat as JSON.
const Annotation = names.AnnotationPrefix + "heartbeat"

const (
	// Interval is how often a holder renews its Lease.
	Interval = 5 * time.Second
	// Lapse is how long a Lease may go unrenewed before its holder counts as silent.
	Lapse = 20 * time.Second
)

// LeaseName is the component's Lease in Fission's namespace. Its holder is a pod's name.
func LeaseName(c fission.Component) string { return names.Product + "-" + c.Name }

// Beat describes the holder.
type Beat struct {
	PodUID         string          `json:"podUID"`
	PodIP          string          `json:"podIP"`
	Version        string          `json:"version"`
	FissionVersion string          `json:"fissionVersion"`
	Serving        fission.Serving `json:"serving"`
	// Faults are sentences, each with its cure, on what keeps the sidecar from its work.
	Faults []string `json:"faults,omitempty"`
}

// Read returns the zero Beat for a Lease that has none.
func Read(lease *coordinationv1.Lease) Beat {
	var beat Beat
	if json.Unmarshal([]byte(lease.Annotations[Annotation]), &beat) != nil {
		return Beat{}
	}
	return beat
}
