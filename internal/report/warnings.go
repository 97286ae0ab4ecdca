package report

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	// repeatAfter keeps a Warning visible, because the API server deletes an Event after an hour.
	repeatAfter = 30 * time.Minute
	// At most burst Warnings are recorded for one key at a time, so that the recorder's queue does not overflow.
	burst      = 20
	burstPause = time.Second
)

// Warning is a problem that lasts until someone fixes it.
type Warning struct {
	About           corev1.ObjectReference
	Reason, Message string
}

// Warnings records a Warning once, and again only when its Event would expire.
type Warnings struct {
	Reporter Reporter
	// Delay is how long a problem must last before it is recorded.
	Delay time.Duration
	// Remind, if set, must have Set called for the key again after that time.
	Remind func(key string, after time.Duration)

	mu    sync.Mutex
	byKey map[string]map[Warning]warningState
}

type warningState struct {
	due        time.Time
	isRecorded bool
}

// Set replaces the Warnings that hold for a key, such as a namespace. It returns those that have been recorded so far.
func (w *Warnings) Set(ctx context.Context, key string, current ...Warning) (recorded []Warning) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now, sent, next := time.Now(), 0, repeatAfter
	states := make(map[Warning]warningState, len(current))
	for _, warning := range current {
		state, known := w.byKey[key][warning]
		if !known {
			state.due = now.Add(w.Delay)
		}
		if !now.Before(state.due) && sent < burst {
			w.Reporter.Warning(ctx, &warning.About, warning.Reason, warning.Message)
			state = warningState{due: now.Add(repeatAfter), isRecorded: true}
			sent++
		}
		if state.isRecorded {
			recorded = append(recorded, warning)
		}
		states[warning], next = state, min(next, state.due.Sub(now))
	}
	w.store(key, states)
	if next <= 0 {
		next = burstPause
	}
	if len(current) > 0 && w.Remind != nil {
		w.Remind(key, next)
	}
	return recorded
}

// Inherit is for the Warnings that another pod has recorded. It does nothing if the key has Warnings already.
func (w *Warnings) Inherit(key string, recorded ...Warning) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byKey[key] != nil {
		return
	}
	states := map[Warning]warningState{}
	for _, warning := range recorded {
		states[warning] = warningState{due: time.Now().Add(repeatAfter), isRecorded: true}
	}
	w.store(key, states)
}

func (w *Warnings) store(key string, states map[Warning]warningState) {
	if w.byKey == nil {
		w.byKey = map[string]map[Warning]warningState{}
	}
	w.byKey[key] = states
	if len(states) == 0 {
		delete(w.byKey, key)
	}
}
