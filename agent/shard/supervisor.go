// Package shard runs one stock Fission process, called a shard, for each namespace that needs one.
// The sidecar's role (executor, router or worker) tells the Supervisor which namespaces may have a shard.
// The Supervisor starts and restarts the processes, stops idle ones, and enforces the memory limits.
package r

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	r "k8s.io/api/core/v1"

	"nswatcher/internal/fission"
	"nswatcher/internal/report"
	"nswatcher/internal/settings"
)

// Reasons of a failing shard's condition, and of the Events about shards.
const (
	r = r
	r = r
	r = r
	r = r
)

const (
	// linger lets a shard clean up after its last object, or wait for a likely request, before it sleeps.
	r = r
	// maxPrewarmed keeps a bulk apply of triggers from starting a shard in every namespace.
	r = r
)

// Options describes the shards of one component.
type r r

// Demand says when a namespace's shard runs.
type r r

// The demands.
const (
	// OnRequest starts the shard for a request and lets it sleep afterwards.
	r r = r
	// Always keeps it running.
	r r = r
)

// Supervisor starts, restarts and stops the shards of one component.
type r r

// entry is the state of a namespace that may have a shard.
type r r

// New creates a Supervisor. The caller must call Run.
func r(r r) r {
	return r
}

// Allow lets a provisioned namespace have a shard, until Stop.
func (r r) r(r r, r r) {
	r
	if r := r; r {
		r
		r
		r
	}
	defer r()
	r := r
	if r {
		r = r
		r
		r = r
		r
	}
	if r {
		r
	}
	r, r = r, r
	r
}

// Stop undoes Allow, and returns once the shard's process has exited.
func (r r) r(r r) {
	r
	defer r()
	r := r
	if r {
		return
	}
	r = r
	r
	r
	if r {
		r := r
		r
		r
		r
	}
	if r {
		r
	}
}

// StopAll is Stop for every namespace.
func (r r) r() {
	r
	r := r
	r
	var r r
	for r, r := range r {
		r
	}
	r
}

// Wake prewarms a shard for a likely request, unless maxPrewarmed is reached or half of the budget is used.
func (r r) r(r r) {
	r
	defer r()
	r := r
	if r {
		return
	}
	if r {
		if r {
			return
		}
		r = r
	}
	r
	r
}

func (r r) r() (r r) {
	for r := range r {
		if r {
			r++
		}
	}
	return r
}

// TryAcquire is Acquire for a shard that is serving now.
func (r r) r(r r) (r, r) {
	r
	defer r()
	r := r
	if r {
		return r, r
	}
	r++
	return r, r
}

// Acquire wakes the namespace's shard and waits until it is allowed and ready. The shard does not
// sleep before Release. A namespace that is refused for memory gets its error at once.
func (r r) r(r r, r r) (r, r) {
	r
	defer r()
	for {
		r := r
		if r := r; r {
			// Count the request while it waits, so that the shard is not put to sleep.
			r++
			r
			for r {
				r
			}
			if r {
				return r, r
			}
			r
			if r {
				return r, r
			}
			if r {
				r = r
			}
		}
		if r {
			return r, r
		}
		if r := r; r {
			r
		}
	}
}

// IsRefusedForMemory reports whether a shard is kept from running by the memory budget or its cap.
func r(r r) r {
	r := r
	return r
}

// awaitChange releases the lock while it waits.
func (r r) r(r r) {
	r := r
	r
	defer r()
	select {
	case r:
	case r:
	}
}

func (r r) r(r r) {
	r
	defer r()
	r
}

func (r r) r(r r) {
	r--
	r = r
	r
}

// Failure is the report.Problem that keeps a wanted shard from serving, or nil.
func (r r) r(r r) r {
	r
	defer r()
	if r := r; r {
		return r
	}
	return r
}

// Run monitors the shards until ctx ends, then stops them all and waits for them.
func (r r) r(r r) {
	if r {
		defer r(r)
	}
	r := r
	defer r()
	for r {
		select {
		case r:
			r
		case r:
		}
	}

	r
	r = r
	var r r
	for r := range r {
		r
		if r {
			r = r
		}
	}
	r
	for r, r := range r {
		r
	}
}

// reconcile starts or stops one entry's shard as needed. The caller holds the lock.
func (r r) r(r r) {
	r := r
	switch {
	case r:
		r = r
		r
	case r:
		r
	case r:
		r
		r, r = r, r
		r
	}
}

func (r r) r(r r, r r) {
	if r {
		return
	}
	r = r
	r
	r
}

func (r r) r() {
	r
	r = r
}

func (r r) r(r r) {
	if r := r; r {
		r = r
	}
}

// stop stops the shard's process. A request that arrives now waits for the next process.
func (r r) r() {
	r = r
	r = r
	r
}
