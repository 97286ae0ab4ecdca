package lab

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// StopDaemon kills one of the cluster's own daemons, such as "jaeger", until resume or the test's end. It follows Use.
func StopDaemon(t testing.TB, name string) (resume func()) {
	t.Helper()
	require.NoError(t, cluster("stop", name))
	resume = func() {
		require.NoError(t, cluster("start", name))
		Eventually(t, "the API server", func() error {
			return Kube.Discovery().RESTClient().Get().AbsPath("/readyz").Do(background).Error()
		})
	}
	t.Cleanup(resume)
	return resume
}

// StopAPIServer kills the API server. It comes back with empty watch caches, so old watches have expired.
func StopAPIServer(t testing.TB) (resume func()) {
	t.Helper()
	return StopDaemon(t, "kube-apiserver")
}

// APIRequest is a write, list or watch that a ServiceAccount sent to the API server.
type APIRequest struct {
	Time                       time.Time
	User, UserAgent, Verb, URI string
	// Pod is the pod whose token was used.
	Pod                                    string
	Resource, Subresource, Namespace, Name string
	Code                                   int
}

// IsWrite is true for a write that was refused, too.
func (r APIRequest) IsWrite() bool { return r.Verb != "get" && r.Verb != "list" && r.Verb != "watch" }

func (r APIRequest) String() string {
	return fmt.Sprintf("%s %s %s: %d", r.User, r.Verb, r.URI, r.Code)
}

// Audit reads the API server's audit log from one moment on.
type Audit struct {
	t      testing.TB
	offset int64
}

// StartAudit starts at this moment.
func StartAudit(t testing.TB) Audit {
	t.Helper()
	audit := Audit{t: t}
	if info, err := os.Stat(clusterPath("log/audit.jsonl")); err == nil {
		audit.offset = info.Size()
	}
	return audit
}

// Writes lists the attempted writes in or to a namespace ("" for all), of the given resources (none for all).
func (a Audit) Writes(namespace string, resources ...string) []APIRequest {
	a.t.Helper()
	return slices.DeleteFunc(a.Requests(), func(r APIRequest) bool {
		return !r.IsWrite() ||
			namespace != "" && r.Namespace != namespace ||
			len(resources) > 0 && !slices.Contains(resources, r.Resource)
	})
}

type auditEvent struct {
	Stage, Verb, UserAgent, RequestURI string
	RequestReceivedTimestamp           time.Time
	User                               struct {
		Username string
		Extra    struct {
			Pod [1]string `json:"authentication.kubernetes.io/pod-name"`
		}
	}
	ObjectRef      struct{ Resource, Subresource, Namespace, Name string }
	ResponseStatus struct{ Code int }
}

// Requests lists every request so far. A watch counts when it starts.
func (a Audit) Requests() []APIRequest {
	a.t.Helper()
	var requests []APIRequest
	a.read(func(e auditEvent) {
		if e.Verb == "watch" && e.Stage != "ResponseStarted" {
			return
		}
		requests = append(requests, APIRequest{
			Time: e.RequestReceivedTimestamp, User: e.User.Username, UserAgent: e.UserAgent, Verb: e.Verb, URI: e.RequestURI,
			Resource: e.ObjectRef.Resource, Subresource: e.ObjectRef.Subresource, Namespace: e.ObjectRef.Namespace, Name: e.ObjectRef.Name,
			Code: e.ResponseStatus.Code, Pod: e.User.Extra.Pod[0],
		})
	})
	return requests
}

// OpenWatches counts those of all ServiceAccounts, and so of nswatcher and Fission but not of Kubernetes itself.
func OpenWatches(t testing.TB) int {
	t.Helper()
	open := 0
	Audit{t: t}.read(func(e auditEvent) {
		if e.Verb == "watch" && e.Stage == "ResponseStarted" {
			open++
		} else if e.Verb == "watch" {
			open--
		}
	})
	return open
}

func (a Audit) read(visit func(auditEvent)) {
	a.t.Helper()
	file, err := os.Open(clusterPath("log/audit.jsonl"))
	if errors.Is(err, os.ErrNotExist) {
		return
	}
	require.NoError(a.t, err)
	defer func() { _ = file.Close() }()
	_, err = file.Seek(a.offset, io.SeekStart)
	require.NoError(a.t, err)

	lines := bufio.NewScanner(file)
	lines.Buffer(nil, 4<<20)
	for lines.Scan() {
		var e auditEvent
		if json.Unmarshal(lines.Bytes(), &e) == nil { // or it is a line that is being written
			visit(e)
		}
	}
	require.NoError(a.t, lines.Err())
}
