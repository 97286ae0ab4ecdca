package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"nswatcher/integration/lab"
)

const barWidth = 40

// drawOnboarding finds the trace as a user would: its id is in the namespace's conditions.
func drawOnboarding(namespace string) error {
	ctx := context.Background()
	object, err := lab.Kube.CoreV1().Namespaces().Get(ctx, namespace, metav1.GetOptions{})
	if err != nil {
		return err
	}
	var id string
	for _, condition := range object.Status.Conditions {
		if condition.Type == lab.Provisioned {
			id = lab.TraceID(condition.Message)
		}
	}
	if id == "" {
		return fmt.Errorf("the condition %s of namespace %s names no trace", lab.Provisioned, namespace)
	}
	var trace lab.Trace
	var fetchErr error
	err = wait.PollUntilContextTimeout(ctx, 500*time.Millisecond, 30*time.Second, true, func(context.Context) (bool, error) {
		known := len(trace.Spans)
		trace, fetchErr = lab.FetchTrace(id)
		return len(trace.Spans) == known && isWhole(trace), nil
	})
	if err != nil {
		return errors.Join(fmt.Errorf("trace %s did not arrive from both pods; Jaeger has %q", id, trace.Names()), fetchErr)
	}
	fmt.Print(waterfall(trace))
	return nil
}

// isWhole reports whether both sidecars have exported their spans, which each does in its own time.
func isWhole(trace lab.Trace) bool {
	return slices.ContainsFunc(trace.Spans, func(s lab.Span) bool { return s.Service != trace.Spans[0].Service })
}

func waterfall(trace lab.Trace) string {
	start, total := trace.Spans[0].Start, time.Microsecond
	known := map[string]bool{}
	for _, span := range trace.Spans {
		total = max(total, span.Start.Add(span.Duration).Sub(start))
		known[span.ID] = true
	}
	children := map[string][]lab.Span{}
	for _, span := range trace.Spans {
		if !known[span.ParentID] {
			span.ParentID = ""
		}
		children[span.ParentID] = append(children[span.ParentID], span)
	}

	var out strings.Builder
	fmt.Fprintf(&out, "Trace %s: %d spans, %s\n", trace.ID, len(trace.Spans), milliseconds(total))
	var draw func(parent string, depth int)
	draw = func(parent string, depth int) {
		for _, span := range children[parent] {
			offset := min(int(barWidth*span.Start.Sub(start)/total), barWidth-1)
			length := min(max(int(barWidth*span.Duration/total), 1), barWidth-offset)
			bar := strings.Repeat(" ", offset) + strings.Repeat("█", length)
			fmt.Fprintf(&out, "%-18.18s %-50.50s |%-*s| %9s\n",
				span.Service, strings.Repeat("  ", depth)+span.Name+" "+span.Tags["object"], barWidth, bar, milliseconds(span.Duration))
			draw(span.ID, depth+1)
		}
	}
	draw("", 0)
	return out.String()
}

func milliseconds(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }
