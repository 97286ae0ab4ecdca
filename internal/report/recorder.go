package report

import (
	"context"
	"hash/maphash"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	clientcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
)

// A broadcaster sends one Event at a time and drops what overflows its queue of a thousand,
// so one alone falls behind a burst of onboardings.
const lanes = 16

// NewReporter sends Events from source until ctx ends.
func NewReporter(ctx context.Context, events clientcorev1.EventsGetter, source corev1.EventSource) Reporter {
	recorder := &laneRecorder{seed: maphash.MakeSeed()}
	for i := range recorder.lanes {
		broadcaster := record.NewBroadcaster(record.WithContext(ctx), record.WithCorrelatorOptions(record.CorrelatorOptions{
			LRUCacheSize: 128,
			// By default one budget covers all of an object's Events of a type, and a run of
			// failures or repairs would use up that of the final word.
			SpamKeyFunc: func(e *corev1.Event) string { return string(e.InvolvedObject.UID) + e.Reason + e.Message },
		}))
		broadcaster.StartRecordingToSink(&clientcorev1.EventSinkImpl{Interface: events.Events(corev1.NamespaceAll)})
		recorder.lanes[i] = broadcaster.NewRecorder(scheme.Scheme, source)
	}
	recorder.EventRecorder = recorder.lanes[0]
	return Reporter{Recorder: recorder}
}

// laneRecorder keeps the Events of one namespace in order on one lane.
type laneRecorder struct {
	record.EventRecorder
	seed  maphash.Seed
	lanes [lanes]record.EventRecorder
}

func (l *laneRecorder) AnnotatedEventf(object runtime.Object, annotations map[string]string, kind, reason, format string, values ...any) {
	lane := l.EventRecorder
	if about, ok := object.(*corev1.ObjectReference); ok {
		lane = l.lanes[maphash.String(l.seed, about.Namespace)%lanes]
	}
	lane.AnnotatedEventf(object, annotations, kind, reason, format, values...)
}
