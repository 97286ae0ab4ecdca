package logs

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"nswatcher/internal/cli/kubeflags"
)

var epoch = time.Date(2026, 1, 2, 3, 4, 0, 0, time.UTC)

// cluster is an API server with the namespace a. It ends each log at once, as if its container restarted all the time.
type cluster struct {
	url string

	mu   sync.Mutex
	logs map[string][]line
	// failing gives the status that a pod's log is refused with.
	failing map[string]int
	reads   int
}

func newCluster(t *testing.T) *cluster {
	c := &cluster{logs: map[string][]line{}, failing: map[string]int{}}
	routes := http.NewServeMux()
	routes.HandleFunc("/api/v1/configmaps", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"items": [{"metadata": {"namespace": "fission"}}]}`)
	})
	routes.HandleFunc("/api/v1/namespaces/a", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "{}") })
	routes.HandleFunc("/api/v1/namespaces/fission/pods", c.servePods)
	routes.HandleFunc("/api/v1/namespaces/fission/pods/{pod}/log", c.serveLog)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		c.change(func() { routes.ServeHTTP(w, r) })
	}))
	t.Cleanup(server.Close)
	c.url = server.URL
	return c
}

func (c *cluster) change(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
}

func (c *cluster) servePods(w http.ResponseWriter, _ *http.Request) {
	var pods corev1.PodList
	for name := range c.logs {
		component, _, _ := strings.Cut(name, "-")
		pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), Labels: map[string]string{"svc": component}}}
		running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: component, State: running}}
		if component == injector {
			pod.Labels = map[string]string{"app.kubernetes.io/name": "nswatcher", "app.kubernetes.io/component": injector}
		} else {
			pod.Status.InitContainerStatuses = []corev1.ContainerStatus{{Name: "nswatcher", State: running}}
		}
		pods.Items = append(pods.Items, pod)
	}
	_ = json.NewEncoder(w).Encode(pods)
}

func (c *cluster) serveLog(w http.ResponseWriter, r *http.Request) {
	c.reads++
	if status := c.failing[r.PathValue("pod")]; status != 0 {
		http.Error(w, "no", status)
		return
	}
	since, _ := time.Parse(time.RFC3339, r.FormValue("sinceTime"))
	for _, l := range c.logs[r.PathValue("pod")] {
		if !l.time.Before(since) {
			fmt.Fprintln(w, l.time.In(time.FixedZone("", 5400)).Format(time.RFC3339Nano), l.text)
		}
	}
}

// log adds a line about a namespace, whose message is its time in milliseconds.
func (c *cluster) log(pod, namespace string, milliseconds int) {
	c.change(func() {
		c.logs[pod] = append(c.logs[pod], line{time: epoch.Add(time.Duration(milliseconds) * time.Millisecond), text: about(namespace, milliseconds)})
	})
}

func about(namespace string, milliseconds int) string {
	return fmt.Sprintf(`{"namespace":%q,"msg":%d}`, namespace, milliseconds)
}

func printed(pod string, milliseconds int) string {
	return "[" + pod + "] " + about("a", milliseconds) + "\n"
}

func (c *cluster) run(t *testing.T, args string) (stdout, stderr string, err error) {
	t.Helper()
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(kubeconfig, nil, 0o600))
	var out, notices strings.Builder
	cmd := Command(kubeflags.New())
	cmd.SilenceErrors, cmd.SilenceUsage = true, true
	cmd.SetOut(&out)
	cmd.SetErr(&notices)
	cmd.SetArgs(append(strings.Fields(args), "--kubeconfig", kubeconfig, "--server", c.url))
	err = cmd.ExecuteContext(t.Context())
	return out.String(), notices.String(), err
}

func TestLinesOfAllPodsAreMergedByTime(t *testing.T) {
	c := newCluster(t)
	for _, milliseconds := range []int{100, 1200, 1300, 1400, 1500, 1900} {
		c.log("timer-1", "a", milliseconds)
	}
	c.log("timer-1", "b", 5000)
	c.log("injector-1", "a", 1800)
	c.log("executor-1", "a", 200)
	c.log("webhook-1", "a", 300)
	last := printed("injector-1", 1800) + printed("timer-1", 1900)

	for args, want := range map[string]string{
		"a": printed("timer-1", 100) + printed("executor-1", 200) +
			printed("timer-1", 1200) + printed("timer-1", 1300) + printed("timer-1", 1400) + printed("timer-1", 1500) + last,
		"-n a --tail 2":                          last,
		"a --tail 0":                             "",
		"a --since-time 2026-01-02T03:04:01.6Z":  last,
		"a --tail 1 --prefix=false --timestamps": "2026-01-02T03:04:01.900000000Z " + about("a", 1900) + "\n",
	} {
		out, notices, err := c.run(t, args)
		require.NoError(t, err, args)
		assert.Equal(t, want, out, args)
		assert.Empty(t, notices, args)
	}
	out, notices, err := c.run(t, "a --since 1s")
	require.NoError(t, err)
	assert.Empty(t, out)
	assert.Contains(t, notices, "No line is about namespace a.")
}

func TestErrorsNameTheirCause(t *testing.T) {
	c := newCluster(t)
	_, _, err := c.run(t, "a")
	require.ErrorContains(t, err, "no pod in fission has started a sidecar")

	c.log("timer-1", "a", 1)
	for args, want := range map[string]string{
		"":                               "name the namespace",
		"team/a":                         "is not a namespace's name",
		"a --since -1s":                  "must not be negative",
		"a --since-time noon":            "RFC 3339",
		"a --since 1s --since-time noon": "none of the others",
		"typo":                           `namespace "typo" does not exist`,
	} {
		_, _, err = c.run(t, args)
		assert.ErrorContains(t, err, want, args)
	}

	c.log("router-1", "a", 2)
	c.change(func() { c.failing["router-1"] = http.StatusInternalServerError })
	out, _, err := c.run(t, "a")
	assert.ErrorContains(t, err, "reading the log of pod router-1")
	assert.Equal(t, printed("timer-1", 1), out)

	c.change(func() { c.failing["router-1"] = http.StatusForbidden })
	_, _, err = c.run(t, "a -f")
	assert.ErrorContains(t, err, "to get pods/log")
}

// transcript is an output that a test reads while it is written.
type transcript struct {
	mu    sync.Mutex
	lines []string
}

func (s *transcript) Write(text []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lines = append(s.lines, string(text))
	return len(text), nil
}

func (s *transcript) await(t *testing.T, count int) {
	t.Helper()
	require.Eventually(t, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return len(s.lines) >= count
	}, time.Minute, time.Millisecond)
}

func TestFollowingPrintsEachLineOnceWhilePodsComeAndGo(t *testing.T) {
	c := newCluster(t)
	c.log("timer-1", "a", 4100)
	c.log("timer-1", "a", 5100)
	client, err := kubernetes.NewForConfig(&rest.Config{Host: c.url, QPS: -1})
	require.NoError(t, err)
	var out, notices transcript
	r := &reader{
		options: options{tenant: "a", follow: true, tail: 1, prefix: true},
		client:  client, fissionNamespace: "fission", out: &out, notices: &notices, interval: time.Millisecond,
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	ended := make(chan error, 1)
	go func() { ended <- r.run(ctx) }()
	awaitRereads := func() {
		var start int
		c.change(func() { start = c.reads })
		require.Eventually(t, func() (enough bool) {
			c.change(func() { enough = c.reads > start+5 })
			return enough
		}, time.Minute, time.Millisecond)
	}

	out.await(t, 1)
	c.log("timer-1", "a", 4900) // stderr is a little behind stdout
	out.await(t, 2)
	c.change(func() { c.failing["timer-1"] = http.StatusInternalServerError })
	awaitRereads()
	c.change(func() { clear(c.failing) })
	c.log("timer-1", "a", 9000)
	out.await(t, 3)
	c.change(func() { delete(c.logs, "timer-1") })
	c.log("timer-2", "a", 9500)
	out.await(t, 4)
	awaitRereads()
	cancel()

	require.NoError(t, <-ended)
	assert.Equal(t, []string{printed("timer-1", 5100), printed("timer-1", 4900), printed("timer-1", 9000), printed("timer-2", 9500)}, out.lines)
	require.Len(t, notices.lines, 1)
	assert.Contains(t, notices.lines[0], "pod timer-1")
}
