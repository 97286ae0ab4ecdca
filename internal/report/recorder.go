package report

import (
	"context"
	"hash/maphash"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	clientcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
)

const (
	// A broadcaster sends one Event at a time and drops Events once a thousand are queued. The 16 onboarding workers
	// need one each: with fewer, BenchmarkBroadcasters shows the backlog growing until Events are lost.
	broadcasterCount = 16
	// eventDelay holds Events back, so that they do not compete with an onboarding for the API server. Their timestamps do not change.
	eventDelay = 100 * time.Millisecond
)

// NewReporter sends Events from source until ctx ends.
func NewReporter(ctx context.Context, events clientcorev1.EventsGetter, source corev1.EventSource) Reporter {
	return Reporter{Recorder: newRecorder(ctx, delayedSink{&clientcorev1.EventSinkImpl{Interface: events.Events(corev1.NamespaceAll)}}, source, broadcasterCount)}
}

func newRecorder(ctx context.Context, sink record.EventSink, source corev1.EventSource, count int) *pooledRecorder {
	recorder := &pooledRecorder{seed: maphash.MakeSeed(), broadcasters: make([]func() record.EventRecorder, count)}
	for i := range recorder.broadcasters {
		// Broadcasters start on first use, because each costs 100 kB and most sidecars never record an Event.
		recorder.broadcasters[i] = sync.OnceValue(func() record.EventRecorder {
			broadcaster := record.NewBroadcaster(record.WithContext(ctx), record.WithCorrelatorOptions(record.CorrelatorOptions{
				LRUCacheSize: 128,
				// By default, all Events of one type on an object share a rate limit. A series of failures
				// or repairs would use it up, and the Event with the final outcome would be dropped.
				SpamKeyFunc: func(e *corev1.Event) string { return string(e.InvolvedObject.UID) + e.Reason + e.Message },
			}))
			broadcaster.StartRecordingToSink(sink)
			return broadcaster.NewRecorder(scheme.Scheme, source)
		})
	}
	return recorder
}

// StartBroadcasters starts every Event broadcaster now instead of on first use, so that a later rise in goroutines means a leak.
func (r Reporter) StartBroadcasters() {
	if recorder, ok := r.Recorder.(*pooledRecorder); ok {
		for _, start := range recorder.broadcasters {
			start()
		}
	}
}

// pooledRecorder spreads Events over several broadcasters. A namespace always uses the same one, so its Events stay in order.
type pooledRecorder struct {
	seed         maphash.Seed
	broadcasters []func() record.EventRecorder
}

func (p *pooledRecorder) AnnotatedEventf(object runtime.Object, annotations map[string]string, kind, reason, format string, values ...any) {
	var namespace string
	if about, ok := object.(*corev1.ObjectReference); ok {
		namespace = about.Namespace
	}
	p.broadcasters[maphash.String(p.seed, namespace)%uint64(len(p.broadcasters))]().AnnotatedEventf(object, annotations, kind, reason, format, values...)
}

type delayedSink struct{ record.EventSink }

// Create counts the delay from the Event's own time, so the delays of a backlog do not add up.
func (s delayedSink) Create(event *corev1.Event) (*corev1.Event, error) {
	time.Sleep(min(eventDelay, time.Until(event.LastTimestamp.Add(eventDelay))))
	return s.EventSink.Create(event)
}
