package report

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"
)

// slowSink takes one round trip for each Event.
type slowSink struct {
	record.EventSink
	stored atomic.Int64
}

const roundTrip = 2 * time.Millisecond

func (s *slowSink) Create(event *corev1.Event) (*corev1.Event, error) {
	time.Sleep(roundTrip)
	s.stored.Add(1)
	return event, nil
}

// BenchmarkBroadcasters onboards 5,000 namespaces as the executor's sidecar does: 16 workers, each with four round trips and
// four Events for a namespace. It reports the share of Events that are lost, and how long the last one trails the last onboarding.
func BenchmarkBroadcasters(b *testing.B) {
	const namespaces, workers, steps = 5000, 16, 4
	for _, count := range []int{1, 4, 8, 12, 16, 32} {
		b.Run(strconv.Itoa(count), func(b *testing.B) {
			for b.Loop() {
				ctx, cancel := context.WithCancel(b.Context())
				sink := &slowSink{}
				recorder := newRecorder(ctx, sink, corev1.EventSource{}, count)
				var working sync.WaitGroup
				for worker := range workers {
					working.Go(func() {
						for i := worker; i < namespaces; i += workers {
							for step := range steps {
								time.Sleep(roundTrip)
								recorder.AnnotatedEventf(&corev1.ObjectReference{Namespace: strconv.Itoa(i), Name: "a", UID: types.UID(strconv.Itoa(i))}, nil, corev1.EventTypeNormal, fmt.Sprint("Step", step), "done")
							}
						}
					})
				}
				working.Wait()
				onboarded := time.Now()
				for last := int64(-1); last != sink.stored.Load(); time.Sleep(25 * roundTrip) {
					last = sink.stored.Load()
				}
				cancel()
				b.ReportMetric(100-100*float64(sink.stored.Load())/(namespaces*steps), "%lost")
				b.ReportMetric(time.Since(onboarded).Seconds(), "s-behind")
			}
		})
	}
}
