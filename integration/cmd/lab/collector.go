package main

import (
	"context"
	"net"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/jaeger" //nolint:staticcheck // It is deprecated because newer versions of Jaeger take OTLP.
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	service "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	common "go.opentelemetry.io/proto/otlp/common/v1"
	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	_ "google.golang.org/grpc/encoding/gzip" // Senders may compress.
)

// collector stands before conda-forge's Jaeger, which is older than OTLP. A newer one would take minutes to compile.
type collector struct {
	service.UnimplementedTraceServiceServer
	jaeger sdk.SpanExporter
}

func serveCollector(address string) error {
	exporter, err := jaeger.New(jaeger.WithCollectorEndpoint(jaeger.WithEndpoint("http://127.0.0.1:14268/api/traces")))
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", address)
	if err != nil {
		return err
	}
	server := grpc.NewServer()
	service.RegisterTraceServiceServer(server, collector{jaeger: exporter})
	return server.Serve(listener)
}

func (c collector) Export(ctx context.Context, request *service.ExportTraceServiceRequest) (*service.ExportTraceServiceResponse, error) {
	var spans []sdk.ReadOnlySpan
	for _, batch := range request.GetResourceSpans() {
		source := resource.NewSchemaless(attributes(batch.GetResource().GetAttributes())...)
		for _, scope := range batch.GetScopeSpans() {
			for _, span := range scope.GetSpans() {
				spans = append(spans, decodeSpan(span, source))
			}
		}
	}
	return &service.ExportTraceServiceResponse{}, c.jaeger.ExportSpans(ctx, spans)
}

var statusCodes = map[otlp.Status_StatusCode]codes.Code{otlp.Status_STATUS_CODE_OK: codes.Ok, otlp.Status_STATUS_CODE_ERROR: codes.Error}

func decodeSpan(span *otlp.Span, source *resource.Resource) sdk.ReadOnlySpan {
	stub := tracetest.SpanStub{
		Name: span.GetName(), SpanKind: trace.SpanKind(span.GetKind()), Resource: source, Attributes: attributes(span.GetAttributes()),
		SpanContext: spanContext(span.GetTraceId(), span.GetSpanId()), Parent: spanContext(span.GetTraceId(), span.GetParentSpanId()),
		StartTime: moment(span.GetStartTimeUnixNano()), EndTime: moment(span.GetEndTimeUnixNano()),
		Status: sdk.Status{Code: statusCodes[span.GetStatus().GetCode()], Description: span.GetStatus().GetMessage()},
	}
	for _, link := range span.GetLinks() {
		stub.Links = append(stub.Links, sdk.Link{SpanContext: spanContext(link.GetTraceId(), link.GetSpanId())})
	}
	for _, event := range span.GetEvents() {
		stub.Events = append(stub.Events, sdk.Event{Name: event.GetName(), Time: moment(event.GetTimeUnixNano()), Attributes: attributes(event.GetAttributes())})
	}
	return stub.Snapshot()
}

func moment(unixNano uint64) time.Time { return time.Unix(0, int64(unixNano)) }

func spanContext(traceID, spanID []byte) trace.SpanContext {
	config := trace.SpanContextConfig{TraceFlags: trace.FlagsSampled}
	copy(config.TraceID[:], traceID)
	copy(config.SpanID[:], spanID)
	return trace.NewSpanContext(config)
}

func attributes(pairs []*common.KeyValue) (decoded []attribute.KeyValue) {
	for _, pair := range pairs {
		key := attribute.Key(pair.GetKey())
		switch value := pair.GetValue().GetValue().(type) {
		case *common.AnyValue_StringValue:
			decoded = append(decoded, key.String(value.StringValue))
		case *common.AnyValue_BoolValue:
			decoded = append(decoded, key.Bool(value.BoolValue))
		case *common.AnyValue_IntValue:
			decoded = append(decoded, key.Int64(value.IntValue))
		case *common.AnyValue_DoubleValue:
			decoded = append(decoded, key.Float64(value.DoubleValue))
		default:
			decoded = append(decoded, key.String(pair.GetValue().String()))
		}
	}
	return decoded
}
