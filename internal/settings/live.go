package settings

import (
	"bytes"
	"context"
	"encoding/json"
	"reflect"
	"sync"
	"sync/atomic"

	"nswatcher/internal/mirror"
	"nswatcher/internal/notify"
)

// Live holds the current settings of a running pod.
type Live struct {
	current  atomic.Pointer[Settings]
	source   mirror.Source
	document atomic.Pointer[string]

	mu        sync.Mutex
	followers []func(Settings)
	changed   notify.Signal
}

// NewLive starts with the settings that the pod was made with.
func NewLive(initial Settings) *Live {
	l := &Live{}
	l.current.Store(&initial)
	return l
}

// Get returns the current settings. They are shared, so callers must not modify them.
func (l *Live) Get() *Settings { return l.current.Load() }

// Follow registers apply to be called at each later change, before Set returns. apply may call no method of Live but Get.
func (l *Live) Follow(apply func(Settings)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.followers = append(l.followers, apply)
}

// Set applies the settings, except for those that need a new pod, and reports whether anything changed.
func (l *Live) Set(s Settings) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	s = s.WithShapeOf(*l.Get())
	// The encoding is canonical, so that 1Gi equals 1024Mi and an empty list equals none.
	if bytes.Equal(s.encode(), l.Get().encode()) {
		return false
	}
	l.current.Store(&s)
	for _, apply := range l.followers {
		apply(s)
	}
	l.changed.Broadcast()
	return true
}

func (s Settings) encode() []byte {
	encoded, _ := json.Marshal(s) // Every field has a JSON form.
	return encoded
}

// While runs work until ctx ends. It restarts work whenever the part of the settings that pick returns changes.
func While[Part any](ctx context.Context, l *Live, pick func(Settings) Part, work func(context.Context, Part)) {
	for ctx.Err() == nil {
		part := pick(*l.Get())
		working, stop := context.WithCancel(ctx)
		var running sync.WaitGroup
		running.Go(func() { work(working, part) })
		l.changed.Await(ctx, func() bool { return !reflect.DeepEqual(part, pick(*l.Get())) })
		stop()
		running.Wait()
	}
}

// WithShapeOf returns s with pod's values for the settings that only a new pod can change (the pod's "shape").
// The chart's _helpers.tpl lists the same settings.
func (s Settings) WithShapeOf(pod Settings) Settings {
	s.Mode, s.FissionVersion, s.Telemetry = pod.Mode, pod.FissionVersion, pod.Telemetry
	s.Routes.DrainDelay, s.Routes.DrainTimeout = pod.Routes.DrainDelay, pod.Routes.DrainTimeout
	return s
}
