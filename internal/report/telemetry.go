package report

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"strings"
	"time"

	"go.opentelemetry.io/contrib/propagators/autoprop"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"k8s.io/klog/v2"

	"nswatcher/internal/api/names"
	"nswatcher/internal/version"
)

const (
	endpointEnv       = "OTEL_EXPORTER_OTLP_ENDPOINT"
	tracesEndpointEnv = "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"
	insecureEnv       = "OTEL_EXPORTER_OTLP_INSECURE"
	// flushTimeout limits how long an unreachable collector can delay a shutdown.
	flushTimeout = 500 * time.Millisecond
)

// StartLogging sends all logs, client-go's too, to stderr as JSON, with the trace id where there is one.
func StartLogging(level slog.Level) {
	SetLogLevel(level)
	logger := slog.New(traceHandler{slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: &logLevel})})
	slog.SetDefault(logger)
	klog.SetSlogLogger(logger)
}

var logLevel slog.LevelVar

// SetLogLevel changes the level of the logger that StartLogging made.
func SetLogLevel(level slog.Level) { logLevel.Set(level) }

type traceHandler struct{ slog.Handler }

func (h traceHandler) Handle(ctx context.Context, line slog.Record) error {
	if id := TraceID(ctx); id.IsValid() {
		line.AddAttrs(slog.String("trace_id", id.String()))
	}
	return h.Handler.Handle(ctx, line)
}

func (h traceHandler) WithAttrs(attributes []slog.Attr) slog.Handler {
	return traceHandler{h.Handler.WithAttrs(attributes)}
}

// StartTracing starts exporting spans. It is configured by the OTEL_* variables, which the process inherits from Fission,
// and by overrides, which take precedence. It modifies those variables. Call the returned function to flush.
func StartTracing(ctx context.Context, service string, overrides map[string]string) (func(), error) {
	if err := adoptEnvironment(overrides); err != nil {
		return nil, fmt.Errorf("setting the OTEL_* variables: %w", err)
	}
	about, err := resource.New(ctx,
		resource.WithAttributes(attribute.String("service.name", service), attribute.String("service.version", version.Version)),
		resource.WithFromEnv())
	if err != nil {
		slog.Warn("some of OTEL_RESOURCE_ATTRIBUTES is ignored", "error", err)
	}
	provider, flush := newProvider(ctx, sdktrace.WithResource(about), sdktrace.WithIDGenerator(rootedIDs{}))
	otel.SetTracerProvider(provider)
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { slog.Warn("exporting spans", "error", err) }))
	return flush, nil
}

// StartCallTracing traces calls to functions as Fission's router does: under its service name, with its
// sampler and propagators, and to its collector. Call it before StartTracing.
func StartCallTracing(ctx context.Context) (_ trace.Tracer, _ propagation.TextMapPropagator, flush func()) {
	endpoint := os.Getenv(endpointEnv)
	_ = os.Setenv(endpointEnv, endpointURL(endpoint, os.Getenv(insecureEnv))) // This cannot fail: the name and the value are valid.
	defer func() { _ = os.Setenv(endpointEnv, endpoint) }()
	provider, flush := newProvider(ctx, sdktrace.WithResource(resource.NewSchemaless(attribute.String("service.name", "Fission-Router"))))
	return provider.Tracer(names.Product), autoprop.NewTextMapPropagator(), flush
}

func newProvider(ctx context.Context, options ...sdktrace.TracerProviderOption) (_ *sdktrace.TracerProvider, flush func()) {
	if exporter, err := newExporter(ctx); err != nil {
		slog.Warn("spans are not exported", "error", err)
	} else if exporter != nil {
		options = append(options, sdktrace.WithBatcher(exporter))
	}
	provider := sdktrace.NewTracerProvider(options...)
	return provider, func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
		defer cancel()
		_ = provider.Shutdown(ctx)
	}
}

// endpointURL adds a missing scheme, because Fission accepts a bare host:port but OpenTelemetry needs a URL.
func endpointURL(endpoint, insecure string) string {
	switch {
	case endpoint == "" || strings.Contains(endpoint, "://"):
		return endpoint
	case insecure == "true":
		return "http://" + endpoint
	default:
		return "https://" + endpoint
	}
}

func adoptEnvironment(overrides map[string]string) error {
	// Fission samples a tenth of its calls. Sample every trace here, because onboardings are few and conditions link to their traces.
	variables := map[string]string{
		"OTEL_TRACES_SAMPLER":     "parentbased_always_on",
		"OTEL_BSP_SCHEDULE_DELAY": "1000",
		"OTEL_BSP_MAX_QUEUE_SIZE": "8192",
		"OTEL_SERVICE_NAME":       "",
	}
	insecure := cmp.Or(overrides[insecureEnv], os.Getenv(insecureEnv))
	if overrides[endpointEnv] != "" || overrides[tracesEndpointEnv] != "" {
		// Another collector is configured, so clear the headers, certificates and endpoints meant for Fission's.
		for _, variable := range os.Environ() {
			if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OTEL_EXPORTER_OTLP_") {
				variables[name] = ""
			}
		}
	} else {
		variables[endpointEnv] = os.Getenv(endpointEnv)
	}
	maps.Copy(variables, overrides)
	for _, name := range []string{endpointEnv, tracesEndpointEnv} {
		if endpoint := variables[name]; endpoint != "" {
			variables[name] = endpointURL(endpoint, insecure)
		}
	}
	for name, value := range variables {
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	return nil
}

// newExporter returns nil when no collector is named. The protocol defaults to Fission's, gRPC.
func newExporter(ctx context.Context) (sdktrace.SpanExporter, error) {
	if cmp.Or(os.Getenv(tracesEndpointEnv), os.Getenv(endpointEnv)) == "" ||
		os.Getenv("OTEL_TRACES_EXPORTER") == "none" || os.Getenv("OTEL_SDK_DISABLED") == "true" {
		return nil, nil //nolint:nilnil // No exporter is a valid choice.
	}
	switch protocol := cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL"), os.Getenv("OTEL_EXPORTER_OTLP_PROTOCOL"), "grpc"); protocol {
	case "grpc":
		return otlptracegrpc.New(ctx)
	case "http/protobuf":
		return otlptracehttp.New(ctx)
	default:
		return nil, fmt.Errorf("OTEL_EXPORTER_OTLP_PROTOCOL is %q: use grpc or http/protobuf", protocol)
	}
}
