package lab

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/client_golang/api"
	prometheus "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/require"
)

// The back ends that run beside the cluster. Pods reach them at the same addresses.
const (
	JaegerURL     = "http://" + NodeIP + ":16686"
	PrometheusURL = "http://" + NodeIP + ":9090"
	// KafkaAddress answers once StartKafka has been called.
	KafkaAddress = NodeIP + ":9092"
)

// StartKafka starts, if need be, a broker (franz-go's kfake) that creates topics on first use.
func StartKafka(t testing.TB) {
	t.Helper()
	require.NoError(t, cluster("start", "kafka"))
	Eventually(t, "Kafka", func() error {
		conn, err := new(net.Dialer).DialContext(background, "tcp", KafkaAddress)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// Prometheus is a client of the lab's Prometheus. It scrapes every 2 s: port 8080 of Fission's pods, as the job named
// after the component, and every port named nswatcher, as the job nswatcher.
func Prometheus(t testing.TB) prometheus.API {
	t.Helper()
	client, err := api.NewClient(api.Config{Address: PrometheusURL})
	require.NoError(t, err)
	return prometheus.NewAPI(client)
}

// WaitQuery waits until an instant query has a result.
func WaitQuery(t testing.TB, query string) model.Vector {
	t.Helper()
	client := Prometheus(t)
	var vector model.Vector
	Eventually(t, query, func() error {
		value, _, err := client.Query(background, query, time.Time{})
		if vector, _ = value.(model.Vector); err == nil && len(vector) == 0 {
			return errors.New("no data")
		}
		return err
	})
	return vector
}

// Trace is a trace as Jaeger has it, with its spans in order of start.
type Trace struct {
	ID    string
	Spans []Span
}

// Span is one span.
type Span struct {
	ID, ParentID, Name, Service string
	Start                       time.Time
	Duration                    time.Duration
	// Tags holds the attributes of the span and of its resource, printed.
	Tags map[string]string
	// Links are the ids of the other traces that the span refers to.
	Links []string
}

// Names lists the names of the spans.
func (t Trace) Names() []string {
	var names []string
	for _, span := range t.Spans {
		names = append(names, span.Name)
	}
	return names
}

var traceID = regexp.MustCompile(`\b[0-9a-f]{32}\b`)

// TraceID finds a trace id in a message, or returns "".
func TraceID(message string) string { return traceID.FindString(message) }

// OnboardingTrace is the id of the trace that the namespace's conditions name.
func (n *Namespace) OnboardingTrace() string {
	n.t.Helper()
	id := TraceID(n.Condition(Provisioned).Message)
	require.NotEmpty(n.t, id, "the condition names no trace")
	return id
}

// WaitTrace waits until a trace has spans of all the given names.
func WaitTrace(t testing.TB, id string, names ...string) Trace {
	t.Helper()
	var trace Trace
	Eventually(t, "trace "+id, func() (err error) {
		if trace, err = FetchTrace(id); err != nil {
			return err
		}
		for _, name := range names {
			if !slices.Contains(trace.Names(), name) {
				return fmt.Errorf("no span %q among %q", name, trace.Names())
			}
		}
		return nil
	})
	return trace
}

// FetchTrace reads a trace as it is now.
func FetchTrace(id string) (Trace, error) {
	traces, err := fetchTraces("/api/traces/" + url.PathEscape(id))
	if err != nil || len(traces) == 0 {
		return Trace{}, cmp.Or(err, errors.New("there is no such trace"))
	}
	return traces[0], nil
}

// FindTraces lists a service's traces that have a span with all the given attributes.
func FindTraces(service string, tags map[string]string) ([]Trace, error) {
	query := url.Values{"service": {service}, "limit": {"200"}}
	for key, value := range tags {
		query.Add("tag", key+":"+value)
	}
	return fetchTraces("/api/traces?" + query.Encode())
}

type jaegerTag struct {
	Key   string
	Value json.RawMessage
}

type jaegerTrace struct {
	TraceID string
	Spans   []struct {
		SpanID, OperationName, ProcessID string
		StartTime, Duration              int64
		Tags                             []jaegerTag
		References                       []struct{ RefType, TraceID, SpanID string }
	}
	Processes map[string]struct {
		ServiceName string
		Tags        []jaegerTag
	}
}

func fetchTraces(path string) ([]Trace, error) {
	response, err := Fetch(JaegerURL + path)
	if err != nil {
		return nil, err
	}
	if response.Status != http.StatusOK {
		return nil, fmt.Errorf("GET %s: HTTP %d %s", path, response.Status, response.Body)
	}
	var reply struct{ Data []jaegerTrace }
	if err := json.Unmarshal([]byte(response.Body), &reply); err != nil {
		return nil, err
	}
	var traces []Trace
	for _, trace := range reply.Data {
		traces = append(traces, trace.flatten())
	}
	return traces, nil
}

func (j jaegerTrace) flatten() Trace {
	trace := Trace{ID: j.TraceID}
	for _, s := range j.Spans {
		process := j.Processes[s.ProcessID]
		span := Span{
			ID: s.SpanID, Name: s.OperationName, Service: process.ServiceName, Tags: map[string]string{},
			Start: time.UnixMicro(s.StartTime), Duration: time.Duration(s.Duration) * time.Microsecond,
		}
		for _, tag := range slices.Concat(process.Tags, s.Tags) {
			text := string(tag.Value)
			_ = json.Unmarshal(tag.Value, &text) // unquotes a string, and leaves numbers and booleans as they are
			span.Tags[tag.Key] = text
		}
		for _, reference := range s.References {
			if reference.TraceID != j.TraceID {
				span.Links = append(span.Links, reference.TraceID)
			} else if reference.RefType == "CHILD_OF" {
				span.ParentID = reference.SpanID
			}
		}
		trace.Spans = append(trace.Spans, span)
	}
	slices.SortStableFunc(trace.Spans, func(a, b Span) int { return a.Start.Compare(b.Start) })
	return trace
}
