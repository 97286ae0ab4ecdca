package status

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/names"
	"nswatcher/internal/api/usage"
	"nswatcher/internal/cli/kubeflags"
	"nswatcher/internal/settings"
)

// apiServer maps a path to its reply. An empty reply is a 404, and any other path is forbidden.
type apiServer map[string]string

func (s apiServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch reply, allowed := s[r.URL.Path]; {
	case !allowed:
		http.Error(w, "forbidden", http.StatusForbidden)
	case reply == "":
		http.NotFound(w, r)
	default:
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, reply)
	}
}

// onWrite lets a test end a watch once it has printed.
type onWrite struct {
	strings.Builder
	then func()
}

func (w *onWrite) Write(text []byte) (int, error) { return w.WriteString(string(text)) }
func (w *onWrite) WriteString(text string) (int, error) {
	defer w.then()
	return w.Builder.WriteString(text)
}

func (s apiServer) status(t *testing.T, args ...string) (stdout, stderr string, err error) {
	t.Helper()
	server := httptest.NewServer(s)
	defer server.Close()
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(kubeconfig, nil, 0o600))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	out, notices := &onWrite{then: cancel}, &strings.Builder{}
	cmd := Command(kubeflags.New())
	cmd.SilenceErrors, cmd.SilenceUsage = true, true
	cmd.SetOut(out)
	cmd.SetErr(notices)
	cmd.SetArgs(append(args, "--kubeconfig", kubeconfig, "--server", server.URL))
	err = cmd.ExecuteContext(ctx)
	return out.String(), notices.String(), err
}

func encoded[T any](t *testing.T, value T) string {
	t.Helper()
	text, err := json.Marshal(value)
	require.NoError(t, err)
	return string(text)
}

func proxied(pod, path string) string {
	return "/api/v1/namespaces/fission/pods/http:" + pod + ":8891/proxy" + path
}

// operatorsView has an executor that serves a and has no room for b, and two routers.
func operatorsView(t *testing.T) apiServer {
	t.Helper()
	var pods corev1.PodList
	for i, name := range []string{"executor-1", "router-1", "router-2"} {
		pods.Items = append(pods.Items, corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"svc": name[:len(name)-2]}},
			Status: corev1.PodStatus{InitContainerStatuses: []corev1.ContainerStatus{{Name: names.Product, Started: new(true), State: corev1.ContainerState{
				Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(time.Now().Add(-time.Duration(10+10*i) * time.Minute))},
			}}}},
		})
	}
	return apiServer{
		"/api/v1/configmaps": encoded(t, corev1.ConfigMapList{Items: []corev1.ConfigMap{{
			ObjectMeta: metav1.ObjectMeta{Namespace: "fission", Annotations: map[string]string{settings.LastGoodAnnotation: `{"selector": "team=functions"}`}},
			Data:       map[string]string{settings.ConfigMapKey: "{broken"},
		}}}),
		"/api/v1/namespaces":               encoded(t, corev1.NamespaceList{Items: []corev1.Namespace{*served("a"), *namespace("b", selector)}}),
		"/apis/fission.io/v1/httptriggers": `{"items": [{"metadata": {"namespace": "a"}}]}`,
		"/apis/fission.io/v1/functions":    "{}",
		"/api/v1/namespaces/fission/pods":  encoded(t, pods),
		proxied("executor-1", names.ShardsPath): encoded(t, []usage.Shard{
			{Namespace: "a", Component: "executor", State: usage.Serving, MemoryBytes: 20 << 20},
			{Namespace: "b", Component: "executor", State: usage.Refused, MemoryBytes: 30 << 20},
		}),
		proxied("executor-1", names.UsagePath): encoded(t, usage.Report{Capacity: &usage.Capacity{UsedBytes: 20 << 20, BudgetBytes: 32 << 20}}),
		proxied("router-1", names.ShardsPath):  "[]",
		proxied("router-2", names.ShardsPath):  "[]",
		proxied("router-1", names.UsagePath):   encoded(t, usage.Report{Calls: map[string]usage.Calls{"a": {Total: 100, Errors: 3, InFlight: 1, Refused: 7}}}),
		proxied("router-2", names.UsagePath):   encoded(t, usage.Report{Calls: map[string]usage.Calls{"a": {Total: 50, Errors: 1, InFlight: 4}}}),
	}
}

func TestCallsAreSummedOverTheRouters(t *testing.T) {
	out, notices, err := operatorsView(t).status(t, "-o", "wide")
	require.NoError(t, err)
	assert.Empty(t, notices)
	assert.Regexp(t, `\na +True +Ready +\w+ +1 +executor +150 +4 +5 +20Mi +<none> +<none> +7 `, out)
	assert.Regexp(t, `\nb +Unknown +Pending +\w+ +0 +executor\(refused\) +0 +0 +0 +0Mi +<none> +<none> +0 `, out)
	assert.Contains(t, out, "\n\nCALLS and ERRORS start again with each router pod. The newest started 20m ago.\nCapacity: executor 20Mi used, 12Mi free. Waiting: b.\n")

	out, _, err = operatorsView(t).status(t, "-o", "json")
	require.NoError(t, err)
	var document struct {
		Items    []map[string]json.RawMessage
		Capacity json.RawMessage
	}
	require.NoError(t, json.Unmarshal([]byte(out), &document))
	assert.JSONEq(t, `{"total": 150, "errors": 4, "refused": 7, "inFlight": 5}`, string(document.Items[0]["calls"]))
	assert.JSONEq(t, `[{"component": "executor", "pod": "executor-1", "budgetBytes": 33554432, "usedBytes": 20971520, "freeBytes": 12582912, "waiting": ["b"]}]`, string(document.Capacity))
}

func TestAnOldRouterMakesTheCallsUnknownAndNothingElse(t *testing.T) {
	server := operatorsView(t)
	server[proxied("router-2", names.UsagePath)] = ""
	out, notices, err := server.status(t)
	require.NoError(t, err)
	assert.Regexp(t, `\na +True +Ready +\w+ +1 +executor +<unknown> +<unknown> +<unknown> +20Mi +<none> +<none>\n`, out)
	assert.Contains(t, notices, "too old")
}

func TestAUserWhoMayOnlyListNamespacesCanNameOne(t *testing.T) {
	out, notices, err := apiServer{"/api/v1/namespaces": operatorsView(t)["/api/v1/namespaces"]}.status(t, "a")
	require.NoError(t, err)
	assert.Regexp(t, `\na +True +Ready +\w+ +<unknown> +<none> +<unknown>\n$`, out)
	assert.Contains(t, notices, "Triggers are unknown")
}

func TestADeveloperSeesTheirNamespaceAndItsRefusedTriggers(t *testing.T) {
	own := served("a")
	own.Status.Conditions = append(own.Status.Conditions, condition.ForRefusals(condition.Refusals{
		Count: 5, First: []condition.Refusal{{Name: "x", Reason: "RouteConflict"}, {Name: "y", Reason: "InvalidRoute"}, {Name: "z", Reason: "InvalidRoute"}},
	}))
	server := apiServer{"/api/v1/namespaces/a": encoded(t, own), "/apis/fission.io/v1/namespaces/a/httptriggers": `{"items": [{"metadata": {"namespace": "a"}}]}`}

	for _, args := range [][]string{{"a"}, {"a", "-n", "a"}, {"a", "--watch"}} {
		out, _, err := server.status(t, args...)
		require.NoError(t, err)
		assert.Regexp(t, `FUNCTIONS\na +True +Ready +\w+ +1 +x\(RouteConflict\),y\(InvalidRoute\),z\(InvalidRoute\),\+2 +<unknown>\n$`, out)
	}
	for _, args := range [][]string{{}, {"--watch"}, {"b"}, {"b", "--watch"}} {
		_, _, err := server.status(t, args...)
		assert.ErrorContains(t, err, "forbidden", args)
	}
}

func TestADeveloperSeesEachFunctionAndNothingUnknown(t *testing.T) {
	function := func(name string) string {
		return fmt.Sprintf(`{"metadata": {"namespace": "a", "name": %q},
			"spec": {"environment": {"namespace": "a", "name": "node"}, "package": {"packageref": {"namespace": "a", "name": %[1]q}}}}`, name)
	}
	const fissions, core = "/apis/fission.io/v1/namespaces/a/", "/api/v1/namespaces/a"
	server := apiServer{
		core: encoded(t, served("a")), core + "/events": "{}", core + "/pods": "{}", core + "/services": "{}", "/apis/apps/v1/namespaces/a/deployments": "{}",
		fissions + "httptriggers": "{}",
		fissions + "functions":    `{"items": [` + function("good") + "," + function("unbuilt") + "]}",
		fissions + "environments": `{"items": [{"metadata": {"namespace": "a", "name": "node"}}]}`,
		fissions + "packages": `{"items": [{"metadata": {"namespace": "a", "name": "good"}},
			{"metadata": {"namespace": "a", "name": "unbuilt"}, "status": {"buildstatus": "failed"}}]}`,
	}

	out, notices, err := server.status(t, "a")

	require.NoError(t, err)
	assert.Empty(t, notices)
	assert.Regexp(t, `^NAMESPACE +READY +REASON +AGE +TRIGGERS +REFUSED-TRIGGERS +FAILING-FUNCTIONS
a +True +Ready +\w+ +0 +<none> +unbuilt\(PackageNotBuilt\)

FUNCTION +STATE +PODS +LAST-FAILURE
unbuilt +Failing +0/0 +PackageNotBuilt: .* fission -n a package info --name unbuilt
good +Idle +0/0 +<none>
$`, out)
}
