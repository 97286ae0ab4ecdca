package proxy

import (
	"context"
	"net/http"
	"strconv"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

// StatusHeader marks an answer as the platform's and not the function's. RFC 9209 defines it.
const StatusHeader = "Proxy-Status"

// ErrorType is one of the values that RFC 9209 registers.
type ErrorType string

// The error types that nswatcher uses.
const (
	NotFound         ErrorType = "destination_not_found"
	Unavailable      ErrorType = "destination_unavailable"
	ConnectionBroken ErrorType = "connection_terminated"
	ConnectionLimit  ErrorType = "connection_limit_reached"
	Denied           ErrorType = "http_request_denied"
	BadRequest       ErrorType = "http_request_error"
	ResponseTimeout  ErrorType = "http_response_timeout"
	UpgradeFailed    ErrorType = "http_upgrade_failed"
	Misconfigured    ErrorType = "proxy_configuration_error"
	OwnResponse      ErrorType = "proxy_internal_response"
)

// Cause says why the platform has answered. Any caller may read it, so Details is an ASCII word from nswatcher's own code.
type Cause struct {
	Type    ErrorType
	Details string
}

// Because makes a Cause.
func (t ErrorType) Because(details string) Cause { return Cause{Type: t, Details: details} }

// String is the value of StatusHeader for a request that has no trace.
func (c Cause) String() string {
	return "nswatcher; error=" + string(c.Type) + "; details=" + strconv.Quote(c.Details)
}

// Explain sets StatusHeader. The trace is that of the request's span, or else the caller's.
func (c Cause) Explain(reply http.Header, r *http.Request) {
	span := trace.SpanContextFromContext(r.Context())
	if !span.HasTraceID() {
		span = trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), propagation.HeaderCarrier(r.Header)))
	}
	value := c.String()
	if span.HasTraceID() {
		value += "; trace-id=" + strconv.Quote(span.TraceID().String())
	}
	reply.Set(StatusHeader, value)
}

// Refusal is the platform's answer to a request that has not reached a function, or has had no reply from it.
type Refusal struct {
	Status int
	Cause  Cause
	Text   string
	// IsBrief invites the caller to try again in a second.
	IsBrief bool
}

// SetHeaders is for a caller that writes the status and the text itself.
func (f *Refusal) SetHeaders(reply http.Header, r *http.Request) {
	f.Cause.Explain(reply, r)
	if f.IsBrief {
		reply.Set("Retry-After", "1")
	}
}

func (f *Refusal) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	f.SetHeaders(w.Header(), r)
	http.Error(w, f.Text, f.Status)
}

// StatusClientClosed is Fission's status for a caller that disconnects before the function has replied.
const StatusClientClosed = 499

var (
	// CallerLeft must be written, because a caller that has closed only its sending side would otherwise read 200 OK.
	CallerLeft = &Refusal{Status: StatusClientClosed, Cause: BadRequest.Because("CallerLeft"), Text: "client closes the connection"}
	// NoFunction has the text with which Fission's router answers a trigger whose function is missing.
	NoFunction = &Refusal{Status: http.StatusNotFound, Cause: NotFound.Because("FunctionNotFound"), Text: "404 page not found"}
)
