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
	// A broadcaster sends one Event at a time and drops what overflows its queue of a thousand,
	// so one alone falls behind a burst of onboardings.
	lanes = 16
	// eventDelay lets an onboarding finish before its Events take the API server's time. They keep their own timestamps.
	eventDelay = 100 * time.Millisecond
)

// NewReporter sends Events from source until ctx ends.
func NewReporter(ctx context.Context, events clientcorev1.EventsGetter, source corev1.EventSource) Reporter {
	return Reporter{Recorder: newRecorder(ctx, delayedSink{&clientcorev1.EventSinkImpl{Interface: events.Events(corev1.NamespaceAll)}}, source, lanes)}
}

func newRecorder(ctx context.Context, sink record.EventSink, source corev1.EventSource, count int) *laneRecorder {
	recorder := &laneRecorder{seed: maphash.MakeSeed(), lanes: make([]func() record.EventRecorder, count)}
	for i := range recorder.lanes {
		// A lane costs 100 kB, and most sidecars never record an Event.
		recorder.lanes[i] = sync.OnceValue(func() record.EventRecorder {
			broadcaster := record.NewBroadcaster(record.WithContext(ctx), record.WithCorrelatorOptions(record.CorrelatorOptions{
				LRUCacheSize: 128,
				// By default one budget covers all of an object's Events of a type, and a run of
				// failures or repairs would use up that of the final word.
				SpamKeyFunc: func(e *corev1.Event) string { return string(e.InvolvedObject.UID) + e.Reason + e.Message },
			}))
			broadcaster.StartRecordingToSink(sink)
			return broadcaster.NewRecorder(scheme.Scheme, source)
		})
	}
	return recorder
}

// OpenLanes starts now what each lane's first Event would, so that goroutines which appear later mean a leak.
func (r Reporter) OpenLanes() {
	if recorder, ok := r.Recorder.(*laneRecorder); ok {
		for _, lane := range recorder.lanes {
			lane()
		}
	}
}

// laneRecorder keeps the Events of one namespace in order on one lane.
type laneRecorder struct {
	seed  maphash.Seed
	lanes []func() record.EventRecorder
}

func (l *laneRecorder) AnnotatedEventf(object runtime.Object, annotations map[string]string, kind, reason, format string, values ...any) {
	var namespace string
	if about, ok := object.(*corev1.ObjectReference); ok {
		namespace = about.Namespace
	}
	l.lanes[maphash.String(l.seed, namespace)%uint64(len(l.lanes))]().AnnotatedEventf(object, annotations, kind, reason, format, values...)
}

type delayedSink struct{ record.EventSink }

// Create counts the delay from the Event's own time, so the delays of a backlog do not add up.
func (s delayedSink) Create(event *corev1.Event) (*corev1.Event, error) {
	time.Sleep(min(eventDelay, time.Until(event.LastTimestamp.Add(eventDelay))))
	return s.EventSink.Create(event)
}
