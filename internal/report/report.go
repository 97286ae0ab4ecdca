// Package report records each step of work as a span, a log line and a metric, and each change as a Kubernetes Event.
// It also sets up logging and tracing when a process starts. The agent's packages and the provisioner call it,
// and it calls slog, OpenTelemetry, the Prometheus client and client-go's Event recorder.
package report

import (
	"context"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/names"
)

var (
	stepSeconds = promauto.NewHistogramVec(prometheus.HistogramOpts{
		Name:    "nswatcher_step_duration_seconds",
		Help:    "Time taken by each step of onboarding, repair and offboarding.",
		Buckets: prometheus.ExponentialBuckets(0.002, 3, 9),
	}, []string{"step", "result"})
	eventsTotal = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "nswatcher_events_total",
		Help: "Kubernetes Events recorded.",
	}, []string{"type", "reason"})
)

// Tracer makes all of nswatcher's spans.
func Tracer() trace.Tracer { return otel.Tracer(names.Product) }

// Step runs work as a span below the one in ctx. name is also a metric label, so it must be a constant.
func Step(ctx context.Context, name string, work func(context.Context) error, attributes ...attribute.KeyValue) error {
	ctx, span := Tracer().Start(ctx, name, trace.WithAttributes(attributes...))
	began := time.Now()
	err := work(ctx)
	result := "ok"
	if err != nil {
		result = "error"
	}
	stepSeconds.WithLabelValues(name, result).Observe(time.Since(began).Seconds())
	slog.DebugContext(ctx, "step", "step", name, "took", time.Since(began), "error", err)
	End(span, err)
	return err
}

// End ends a span, as failed if there is an error.
func End(span trace.Span, err error) {
	if err != nil {
		span.SetStatus(codes.Error, err.Error())
		span.SetAttributes(attribute.String("reason", ReasonOf(err, "Error")))
	}
	span.End()
}

// Reporter records Events. Each is also a log line, and carries the trace id in ctx.
type Reporter struct {
	Recorder Recorder
}

// Recorder is the part of client-go's EventRecorder that a Reporter needs.
type Recorder interface {
	AnnotatedEventf(object runtime.Object, annotations map[string]string, kind, reason, format string, values ...any)
}

// About returns a reference for Events about a namespace. They are stored in that namespace instead of in "default".
func About(namespace *corev1.Namespace) *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: "v1", Kind: "Namespace", Name: namespace.Name, Namespace: namespace.Name, UID: namespace.UID}
}

// Normal records a Normal Event, for progress or recovery.
func (r Reporter) Normal(ctx context.Context, about *corev1.ObjectReference, reason, message string) {
	r.event(ctx, about, corev1.EventTypeNormal, slog.LevelInfo, reason, message)
}

// Warning records a Warning Event, for something that needs attention.
func (r Reporter) Warning(ctx context.Context, about *corev1.ObjectReference, reason, message string) {
	r.event(ctx, about, corev1.EventTypeWarning, slog.LevelWarn, reason, message)
}

// Conditions records an Event for each condition: Normal if its status is True, and otherwise a Warning.
func (r Reporter) Conditions(ctx context.Context, namespace *corev1.Namespace, changed []condition.Condition) {
	for _, c := range changed {
		if c.Status == corev1.ConditionTrue {
			r.Normal(ctx, About(namespace), c.Reason, c.Message)
		} else {
			r.Warning(ctx, About(namespace), c.Reason, c.Message)
		}
	}
}

func (r Reporter) event(ctx context.Context, about *corev1.ObjectReference, kind string, level slog.Level, reason, message string) {
	slog.Log(ctx, level, condition.WithoutTrace(message), "reason", reason, "namespace", about.Namespace, "object", about.Kind+"/"+about.Name)
	eventsTotal.WithLabelValues(kind, reason).Inc()
	var annotations map[string]string
	if id := TraceID(ctx); id.IsValid() {
		annotations = map[string]string{names.TraceAnnotation: id.String()}
		message = condition.WithTrace(message, id)
	}
	r.Recorder.AnnotatedEventf(about, annotations, kind, reason, "%s", message)
}
