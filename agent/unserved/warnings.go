package unserved

import (
	"cmp"
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"nswatcher/internal/report"
)

// Reason is that of every Event about an object that nothing will serve.
const Reason = "NotServed"

// RepeatAfter keeps a Warning in sight, since the API server drops an Event after an hour.
const RepeatAfter = 30 * time.Minute

// Warning says why an object is not served, and what to do.
type Warning struct {
	About   corev1.ObjectReference
	Message string
	// Reason, if set, stands in place of NotServed.
	Reason string
}

// Warnings turns the Warnings that stand into Events, without repeating itself on every look.
type Warnings struct {
	Reporter report.Reporter

	mu   sync.Mutex
	sent map[string]map[Warning]time.Time
}

// Set replaces the Warnings that stand in a namespace.
func (w *Warnings) Set(ctx context.Context, namespace string, standing []Warning) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(standing) == 0 {
		delete(w.sent, namespace)
		return
	}
	sent := make(map[Warning]time.Time, len(standing))
	for _, warning := range standing {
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
