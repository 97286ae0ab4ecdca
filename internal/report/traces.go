package report

import (
	"context"
	"crypto/rand"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
	corev1 "k8s.io/api/core/v1"

	"nswatcher/internal/api/condition"
)

// NamespaceAttribute is the span attribute for finding the traces of a managed namespace.
func NamespaceAttribute(name string) attribute.KeyValue { return attribute.String("tenant", name) }

// TraceID returns the id of the trace in ctx, or zero if that trace is not sampled.
func TraceID(ctx context.Context) trace.TraceID {
	if span := trace.SpanContextFromContext(ctx); span.IsSampled() {
		return span.TraceID()
	}
	return trace.TraceID{}
}

// Join continues a trace that another process or an earlier attempt began. New spans become children of its root span.
func Join(ctx context.Context, id trace.TraceID) context.Context {
	return trace.ContextWithRemoteSpanContext(ctx, rootOf(id))
}

// Begin starts a new trace about a namespace, with a link to the trace of its onboarding.
func Begin(ctx context.Context, name string, namespace *corev1.Namespace, options ...trace.SpanStartOption) (context.Context, trace.Span) {
	options = append(options, trace.WithNewRoot(), trace.WithAttributes(NamespaceAttribute(namespace.Name)))
	if id := condition.TraceOf(namespace); id.IsValid() {
		options = append(options, trace.WithLinks(trace.Link{SpanContext: rootOf(id)}))
	}
	return Tracer().Start(ctx, name, options...) //nolint:spancheck // The caller ends it.
}

func rootOf(id trace.TraceID) trace.SpanContext {
	return trace.NewSpanContext(trace.SpanContextConfig{TraceID: id, SpanID: rootSpanID(id), TraceFlags: trace.FlagsSampled, Remote: true})
}

func rootSpanID(id trace.TraceID) trace.SpanID { return trace.SpanID(id[:8]) }

// rootedIDs derives a root span's id from its trace's, so the trace id alone is enough to join or link.
type rootedIDs struct{}

func (rootedIDs) NewIDs(context.Context) (trace.TraceID, trace.SpanID) {
	var id trace.TraceID
	_, _ = rand.Read(id[:])
	return id, rootSpanID(id)
}

func (rootedIDs) NewSpanID(context.Context, trace.TraceID) trace.SpanID {
	var id trace.SpanID
	_, _ = rand.Read(id[:])
	return id
}
