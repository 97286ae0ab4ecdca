package logs

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// developersView forbids all but the pods and Events of namespace a.
func developersView(t *testing.T) *cluster {
	pod := func(name, labels, container string) string {
		return fmt.Sprintf(`{"metadata": {"name": %q, "uid": %[1]q, "labels": {%s}},
			"status": {"containerStatuses": [{"name": "fetcher", "state": {"running": {}}}, {"name": %q, "state": {"running": {}}}]}}`, name, labels, container)
	}
	event := func(version, kind string) string {
		return fmt.Sprintf(`{"involvedObject": {"apiVersion": %q, "kind": %q, "name": "hello"},
			"type": "Warning", "reason": "Broken", "message": "one\ntwo", "lastTimestamp": "2026-01-02T03:04:02Z"}`, version, kind)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch r.URL.Path {
		case "/api/v1/namespaces/a/pods":
			fmt.Fprintf(w, `{"items": [%s, %s, %s]}`, pod("pool", `"executorType": "poolmgr", "functionName": "hello"`, "node"),
				pod("build", `"owner": "buildermgr"`, "builder"), pod("database", "", "postgres"))
		case "/api/v1/namespaces/a/pods/pool/log":
			fmt.Fprintln(w, "2026-01-02T03:04:03Z     at", r.FormValue("container"))
		case "/api/v1/namespaces/a/pods/build/log":
			fmt.Fprintln(w, "2026-01-02T03:04:01Z from", r.FormValue("container"))
		case "/api/v1/namespaces/a/events":
			fmt.Fprintf(w, `{"items": [%s, %s]}`, event("fission.io/v1", "Function"), event("batch/v1", "Job"))
		default:
			http.Error(w, "forbidden", http.StatusForbidden)
		}
	}))
	t.Cleanup(server.Close)
	return &cluster{url: server.URL}
}

func TestADeveloperGetsTheirOwnPodsAndEvents(t *testing.T) {
	const last = "[hello/pool]     at node\n"
	const all = "[build] from builder\n[Function/hello] Warning Broken: one\\u000atwo\n" + last
	c := developersView(t)
	for args, want := range map[string]string{"a": all, "a --functions": all, "a --since-time 2026-01-02T03:04:03Z": last} {
		out, notices, err := c.run(t, args)
		require.NoError(t, err, args)
		assert.Equal(t, want, out, args)
		assert.Empty(t, notices, args)
	}

	_, _, err := c.run(t, "b")
	assert.ErrorContains(t, err, "to get pods/log, in namespace b")
}

func TestAnEventIsNotPrintedAgainAtEachPoll(t *testing.T) {
	r := &reader{client: kubernetes.NewForConfigOrDie(&rest.Config{Host: developersView(t).url})}
	events, count := &source{namespace: "a"}, 0
	for range 2 {
		require.NoError(t, r.read(t.Context(), events, true, func(line) { count++ }))
	}

	assert.Equal(t, 1, count)
}
