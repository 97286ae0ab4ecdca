package unserved

import (
	"cmp"
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"nswatcher/internal/report"
)

// Reason is the default Event reason, for an object that nothing will serve.
const Reason = "NotServed"

// RepeatAfter is how often a Warning is repeated, because the API server deletes an Event after an hour.
const RepeatAfter = 30 * time.Minute

// Warning says why an object is not served, and what to do.
type Warning struct {
	About   corev1.ObjectReference
	Message string
	// Reason, if set, replaces NotServed.
	Reason string
}

// Warnings emits an Event for each active Warning, at most once per RepeatAfter.
type Warnings struct {
	Reporter report.Reporter

	mu   sync.Mutex
	sent map[string]map[Warning]time.Time
}

// Set replaces the active Warnings of a namespace.
func (w *Warnings) Set(ctx context.Context, namespace string, active []Warning) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(active) == 0 {
		delete(w.sent, namespace)
		return
	}
	sent := make(map[Warning]time.Time, len(active))
	for _, warning := range active {
		last := w.sent[namespace][warning]
		if time.Since(last) >= RepeatAfter {
			w.Reporter.Warning(ctx, &warning.About, cmp.Or(warning.Reason, Reason), warning.Message)
			last = time.Now()
		}
		sent[warning] = last
	}
	if w.sent == nil {
		w.sent = map[string]map[Warning]time.Time{}
	}
	w.sent[namespace] = sent
}
