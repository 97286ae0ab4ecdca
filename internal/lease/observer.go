package lease

import (
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
)

// Observer measures how long a Lease has gone unrenewed. It uses the local clock, because nodes' clocks differ.
type Observer struct {
	version string
	since   time.Time
}

// Observe takes the Lease as it was just read, and starts the time again if it has changed.
func (o *Observer) Observe(lease *coordinationv1.Lease) {
	if o.since.IsZero() || lease.ResourceVersion != o.version {
		o.version, o.since = lease.ResourceVersion, time.Now()
	}
}

// Restart counts the silence from another time. When the API server cannot be reached, the holder cannot renew either.
func (o *Observer) Restart(since time.Time) { o.since = since }

// Silence is the time since the last renewal that was observed.
func (o *Observer) Silence() time.Duration { return time.Since(o.since) }
