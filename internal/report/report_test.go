package report

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clientcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	clienttesting "k8s.io/client-go/testing"

	"nswatcher/internal/api/condition"
)

func TestTheLastWordShowsAfterFiftyFailures(t *testing.T) {
	client, sent := new(fake.Clientset), make(chan *corev1.Event, 200)
	client.AddReactor("create", "events", func(action clienttesting.Action) (bool, runtime.Object, error) {
		event := action.(clienttesting.CreateAction).GetObject().(*corev1.Event)
		sent <- event
		return true, event, nil
	})
	client.AddReactor("patch", "events", func(clienttesting.Action) (bool, runtime.Object, error) { return true, &corev1.Event{}, nil })
	reporter := NewReporter(t.Context(), client.CoreV1(), corev1.EventSource{Component: "test"})
	about := About(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "tenant", UID: "1"}})
	for i := range 50 {
		reporter.Warning(t.Context(), about, "QuotaExceeded", fmt.Sprint("attempt ", i))
		reporter.Normal(t.Context(), about, "Repaired", "again")
	}
	reporter.Normal(t.Context(), about, "Ready", "100% served")

	for {
		select {
		case event := <-sent:
			require.Equal(t, "tenant", event.Namespace)
			if event.Reason == "Ready" {
				assert.Equal(t, "100% served", event.Message)
				return
			}
		case <-time.After(30 * time.Second):
			require.FailNow(t, "the last Event was swallowed")
		}
	}
}

func TestStartedBroadcastersNeedNoFurtherGoroutine(t *testing.T) {
	reporter := NewReporter(t.Context(), new(fake.Clientset).CoreV1(), corev1.EventSource{Component: "test"})
	reporter.StartBroadcasters()
	before := goleak.IgnoreCurrent()
	for i := range 10 * broadcasterCount {
		reporter.Normal(t.Context(), About(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("tenant-", i)}}), "Ready", "served")
	}
	goleak.VerifyNone(t, before)
}

func TestTheDelaysOfABacklogOfEventsDoNotAddUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sink, recorded := delayedSink{&clientcorev1.EventSinkImpl{Interface: new(fake.Clientset).CoreV1().Events("")}}, metav1.Now()
		for range 3 {
			_, err := sink.Create(&corev1.Event{LastTimestamp: recorded})
			require.NoError(t, err)
			assert.Equal(t, eventDelay, time.Since(recorded.Time))
		}
	})
}

func TestATraceIdAloneJoinsAndLinks(t *testing.T) {
	recorded := tracetest.NewSpanRecorder()
	otel.SetTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorded), sdktrace.WithIDGenerator(rootedIDs{})))
	namespace := &corev1.Namespace{}
	ctx, onboard := Begin(t.Context(), "onboard", namespace)
	namespace.Status.Conditions = []condition.Condition{condition.ForTrace(TraceID(ctx))}

	_, joined := Tracer().Start(Join(t.Context(), condition.TraceOf(namespace)), "ready")
	_, repair := Begin(ctx, "repair", namespace)
	joined.End()
	repair.End()
	spans := recorded.Ended()
	assert.Equal(t, onboard.SpanContext().SpanID(), spans[0].Parent().SpanID())
	assert.Equal(t, TraceID(ctx), spans[0].SpanContext().TraceID())
	assert.NotEqual(t, TraceID(ctx), spans[1].SpanContext().TraceID())
	assert.True(t, slices.ContainsFunc(spans[1].Links(), func(l sdktrace.Link) bool { return l.SpanContext.SpanID() == onboard.SpanContext().SpanID() }))
}

func TestFissionsCollectorIsTheDefault(t *testing.T) {
	for _, test := range []struct{ insecure, override, endpoint, headers string }{
		{"true", "", "http://collector:4317", "key=fissions"},
		{"false", "", "https://collector:4317", "key=fissions"},
		{"true", "https://ours:4317", "https://ours:4317", ""},
	} {
		for name, value := range map[string]string{
			endpointEnv: "collector:4317", "OTEL_EXPORTER_OTLP_INSECURE": test.insecure, "OTEL_EXPORTER_OTLP_HEADERS": "key=fissions", "OTEL_TRACES_SAMPLER": "traceidratio",
		} {
			t.Setenv(name, value)
		}
		overrides := map[string]string{}
		if test.override != "" {
			overrides[endpointEnv] = test.override
		}
		require.NoError(t, adoptEnvironment(overrides))
		assert.Equal(t, test.endpoint, os.Getenv(endpointEnv))
		assert.Equal(t, test.headers, os.Getenv("OTEL_EXPORTER_OTLP_HEADERS"))
		assert.Equal(t, "parentbased_always_on", os.Getenv("OTEL_TRACES_SAMPLER"))
	}
}

func TestAnotherCollectorGetsNoneOfFissionsCredentials(t *testing.T) {
	credentials := []string{"OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_TRACES_HEADERS", "OTEL_EXPORTER_OTLP_CLIENT_KEY"}
	for _, override := range []string{endpointEnv, tracesEndpointEnv} {
		for _, name := range append(credentials, endpointEnv, tracesEndpointEnv) {
			t.Setenv(name, "fissions")
		}
		require.NoError(t, adoptEnvironment(map[string]string{override: "https://ours:4317"}))
		for _, name := range credentials {
			assert.Empty(t, os.Getenv(name), "%s with %s", name, override)
		}
		assert.Equal(t, "https://ours:4317", os.Getenv(endpointEnv)+os.Getenv(tracesEndpointEnv))
	}
}

func TestOurPropagatorsDoNotChangeTheHeadersOfCalls(t *testing.T) {
	for name, value := range map[string]string{"OTEL_PROPAGATORS": "tracecontext", endpointEnv: "", tracesEndpointEnv: ""} {
		t.Setenv(name, value)
	}
	_, propagator, flush := StartCallTracing(t.Context())
	defer flush()
	require.NoError(t, adoptEnvironment(map[string]string{"OTEL_PROPAGATORS": "b3"}))
	assert.Equal(t, []string{"traceparent", "tracestate"}, slices.Sorted(slices.Values(propagator.Fields())))
}
