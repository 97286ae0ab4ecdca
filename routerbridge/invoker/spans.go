package invoker

import (
	"net/http"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

// Tracing has Fission's sampler, collector and propagators.
//
// The spans are named as Fission's are. They are made by hand, because otelhttp builds every attribute
// for the nine calls in ten that are not sampled.
type Tracing struct {
	Tracer     trace.Tracer
	Propagator propagation.TextMapPropagator
}

const statusAttribute = "http.response.status_code"

var (
	asServer = []trace.SpanStartOption{trace.WithSpanKind(trace.SpanKindServer)}
	asClient = []trace.SpanStartOption{trace.WithSpanKind(trace.SpanKindClient)}
)

func (c *call) startSpan() {
	ctx := c.Tracing.Propagator.Extract(c.request.Context(), propagation.HeaderCarrier(c.request.Header))
	c.ctx, c.span = c.Tracing.Tracer.Start(ctx, "fission-router", asServer...)
	c.request = c.request.WithContext(c.ctx)
}

func (c *call) endSpan() {
	if !c.span.IsRecording() {
		return
	}
	c.span.SetAttributes(
		attribute.String("http.request.method", c.request.Method), attribute.String("url.path", c.request.URL.Path),
		attribute.String("http.route", c.route.Template), attribute.Int(statusAttribute, c.status),
		attribute.String("function-namespace", c.route.Namespace))
	if f := c.function; f != nil {
		c.span.SetAttributes(attribute.String("function-name", f.Name),
			attribute.String("environment-name", f.Spec.Environment.Name), attribute.String("environment-namespace", f.Spec.Environment.Namespace))
	}
	if c.status >= http.StatusInternalServerError {
		c.span.SetStatus(codes.Error, "")
	}
	c.span.End()
}

// traceparent makes a cold start in the executor part of the call's trace.
func (c *call) traceparent() string {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(c.ctx, carrier)
	return carrier["traceparent"]
}

func (c *call) startClientSpan(request *http.Request) trace.Span {
	ctx, span := c.Tracing.Tracer.Start(c.ctx, "HTTP "+request.Method, asClient...)
	c.Tracing.Propagator.Inject(ctx, propagation.HeaderCarrier(request.Header))
	if span.IsRecording() {
		span.SetAttributes(attribute.String("http.request.method", request.Method), attribute.String("server.address", request.Host))
	}
	return span
}

func endClientSpan(span trace.Span, response *http.Response, err error) {
	switch {
	case !span.IsRecording():
	case err != nil:
		span.SetStatus(codes.Error, err.Error())
	default:
		span.SetAttributes(attribute.Int(statusAttribute, response.StatusCode))
	}
	span.End()
}
