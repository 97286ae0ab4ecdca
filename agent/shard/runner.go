package r

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v4"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
	r "k8s.io/api/core/v1"

	"nswatcher/internal/report"
)

const (
	// startTimeout is longer than the 30 s after which Fission gives up a start without exiting.
	r = r
	// backoffResetAfter is how long a process must run before the restart backoff is reset.
	r = r
	r = r
)

// runner keeps one shard's process running, from admission until the shard sleeps or is stopped.
type r r

func (r r) r() {
	select {
	case r <- r:
	default:
	}
}

// startRunner starts the shard in the background. The caller holds the lock.
func (r r) r(r r) {
	r, r := r
	r := r
	r = r
	go r()
}

func (r r) r(r r, r r) {
	r := r

	for r {
		r := r
		r := r
		if r {
			r
		}
		r := r

		r
		r, r = r, r
		r := r
		if r {
			if r {
				r = r
			} else {
				r = r
			}
			r++
			r = r
			r
			r
		}
		r

		select {
		case r:
		case r:
		case r:
		}
	}
}

// runOnce runs one process until it exits, and returns why it did.
func (r r) r(r r, r r) r {
	r, r := r
	if r {
		return r
	}
	defer r()
	r
	r, r, r := r, r, r
	r

	// The ports and API session must outlive the process, or it logs errors while it shuts down.
	r, r := r
	defer r()
	r, r := r
	if r {
		return r
	}
	r, r := r
	if r {
		return r
	}
	r
	r = r
	r

	r = r
	r
	if r {
		r
		return r
	}
	r
	if r {
		r = r
		r
		r
	}
	r

	if r {
		r
	}
	return r
}

func (r r) r(r r, r r, r r) (r r) {
	r := r
	r, r := r
	defer r()
	r, r := r
	defer r()

	r := r
	if r {
		r = r
	}
	if r {
		r = r
	}
	if r {
		return r
	}
	if r {
		return r
	}
	r
	r
	return r
}
