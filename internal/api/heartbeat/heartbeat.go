// Package heartbeat defines the timing of the sidecars' Leases, and the status that a holder publishes on its Lease.
// The holder writes it through internal/lease. Routers, the injector and "nswatcher check" read it.
package heartbeat

import (
	"encoding/json"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"

	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
)

// Annotation holds a Beat as JSON.
const Annotation = names.AnnotationPrefix + "heartbeat"

const (
	// Interval is how often a holder renews its Lease.
	Interval = 5 * time.Second
	// Lapse is how long a Lease may go unrenewed before it expires.
	Lapse = 20 * time.Second
	// FenceAfter is how long a holder may still write after it sent its last successful renewal.
	// The rest of Lapse lets in-flight writes finish before another pod takes over.
	FenceAfter = Lapse - Interval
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
	// Fenced is true for a holder that stops writing when it cannot renew. Older sidecars do not.
	Fenced bool `json:"fenced,omitempty"`
	// Faults describe what keeps the sidecar from working, each with its fix.
	Faults []string `json:"faults,omitempty"`
	// Contract identifies the permissions that the sidecar expects. During an upgrade, an old sidecar misses those that were withdrawn.
	Contract string `json:"contract,omitempty"`
}

// Read returns the zero Beat for a Lease that has none.
func Read(lease *coordinationv1.Lease) Beat {
	var beat Beat
	if json.Unmarshal([]byte(lease.Annotations[Annotation]), &beat) != nil {
		return Beat{}
	}
	return beat
}
