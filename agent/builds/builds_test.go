package builds

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/rest"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/record"

	"nswatcher/internal/api/usage"
	"nswatcher/internal/fission"
	"nswatcher/internal/mirror"
	"nswatcher/internal/report"
	"nswatcher/queue"
)

type rig struct {
	*Keeper
	client  *fake.Clientset
	events  chan string
	patches chan string
}

// newRig has the Environment "go", with a builder, and that Package in the namespace "a".
func newRig(t *testing.T, p string, objects ...runtime.Object) rig {
	r := rig{client: fake.NewSimpleClientset(objects...), events: make(chan string, 10), patches: make(chan string, 10)}
	lists := map[string]string{
		"packages":     p,
		"environments": `{"metadata":{"namespace":"a","name":"go","resourceVersion":"5"},"spec":{"version":3,"builder":{"image":"b"}}}`,
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		w.Header().Set("Content-Type", runtime.ContentTypeJSON)
		switch query := request.URL.Query(); {
		case request.Method == http.MethodPatch:
			body, _ := io.ReadAll(request.Body)
			r.patches <- string(body)
		case query.Has("sendInitialEvents"):
			w.WriteHeader(http.StatusBadRequest)
		case query.Has("watch"):
			<-request.Context().Done()
		default:
			fmt.Fprintf(w, `{"metadata":{"resourceVersion":"9"},"items":[%s]}`, lists[path.Base(request.URL.Path)])
		}
	}))
	t.Cleanup(server.Close)
	var err error
	r.Keeper, err = New(Dependencies{
		Client: r.client, Config: &rest.Config{Host: server.URL}, Queue: queue.New("test"), Metrics: prometheus.NewRegistry(),
		Reporter: report.Reporter{Recorder: &record.FakeRecorder{Events: r.events}},
	})
	require.NoError(t, err)
	go r.Packages.Run(t.Context())
	go r.Environments.Run(t.Context())
	require.True(t, mirror.AwaitSync(t.Context(), r.Packages, r.Environments))
	return r
}

func TestAnInterruptedBuildIsAskedForAgain(t *testing.T) {
	r := newRig(t, packageJSON("v1", "", "running"))
	require.NoError(t, r.Reconcile(t.Context(), "a", true))
	require.Len(t, r.patches, 1)
	var patch fission.Package
	text := <-r.patches
	require.NoError(t, json.Unmarshal([]byte(text), &patch))
	assert.Equal(t, []string{"7", "pending"}, []string{patch.ResourceVersion, patch.Status.Build})
	assert.Equal(t, 1, stampOn(&patch).Interruptions)
	assert.NotContains(t, text, "spec", "it belongs to whoever applies the Package")
	assert.Contains(t, <-r.events, "Normal BuildRequested The build was interrupted")
}

func TestAFailedBuildIsOneWarningWithTheEndOfItsLog(t *testing.T) {
	log := "first line" + strings.Repeat("é", maxLogBytes) + "last line!"
	r := newRig(t, strings.Replace(packageJSON("", "", "failed"), `"buildstatus"`, `"buildlog":"`+log+`\n","buildstatus"`, 1))
	for range 2 {
		require.NoError(t, r.Reconcile(t.Context(), "a", true))
	}
	require.Len(t, r.events, 1)
	event := <-r.events
	assert.Regexp(t, `^Warning BuildFailed .*--name p\. It ends with: é+last line!$`, event)
	assert.Less(t, len(event), 1024)
}

func TestBuildersGoOnceTheirShardHasStopped(t *testing.T) {
	of := func(name, version string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: "a", Name: name, Labels: map[string]string{"owner": "buildermgr", environmentLabel: "go", versionLabel: version}}
	}
	r := newRig(t, "", &appsv1.Deployment{ObjectMeta: of("builder", "5")}, &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "users-own"}},
		&corev1.Service{ObjectMeta: of("current", "5")}, &corev1.Service{ObjectMeta: of("outdated", "4")})
	requests := func(namespace string, isShardRunning bool) (made []string) {
		r.client.ClearActions()
		require.NoError(t, r.Reconcile(t.Context(), namespace, isShardRunning))
		for _, action := range r.client.Actions() {
			if deletion, ok := action.(clienttesting.DeleteAction); ok {
				made = append(made, deletion.GetName())
			} else {
				made = append(made, action.GetVerb())
			}
		}
		return made
	}
	assert.Equal(t, []string{"list", "builder", "list", "outdated"}, requests("a", false), "what a predecessor has left")
	assert.Empty(t, requests("a", false))
	assert.Empty(t, requests("a", true))
	assert.Equal(t, []string{"list", "list"}, requests("a", false))
	assert.Empty(t, requests("has-no-builder", false))
}

func secondsOf(t *testing.T, running *tracker) map[string]float64 {
	registry := prometheus.NewRegistry()
	registry.MustRegister(running)
	families, err := registry.Gather()
	require.NoError(t, err)
	seconds := map[string]float64{}
	for _, metric := range families[0].GetMetric() {
		require.Equal(t, usage.TenantLabel, metric.GetLabel()[0].GetName())
		seconds[metric.GetLabel()[0].GetValue()] = metric.GetCounter().GetValue()
	}
	return seconds
}

func TestABuildIsStampedTimedAndKnownWhileItRuns(t *testing.T) {
	for name, c := range map[string]struct {
		finalReply int
		isKilled   bool
	}{"it ends": {finalReply: http.StatusOK}, "its result conflicts": {finalReply: http.StatusConflict}, "its shard exits": {isKilled: true}} {
		synctest.Test(t, func(t *testing.T) {
			woken := make(chan string, 10)
			k := &Keeper{running: newTracker(func(namespace string) { woken <- namespace })}
			shard, exit := context.WithCancel(t.Context())
			defer exit()
			put := func(body string, reply int) (stored string, s stamp) {
				k.Rule(shard, "a")(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					received, _ := io.ReadAll(r.Body)
					assert.Len(t, received, int(r.ContentLength))
					stored = string(received)
					w.WriteHeader(reply)
				})).ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(shard, http.MethodPut, "/apis/fission.io/v1/namespaces/a/packages/p", strings.NewReader(body)))
				var p fission.Package
				require.NoError(t, json.Unmarshal([]byte(stored), &p))
				return stored, stampOn(&p)
			}
			_, refused := put(packageJSON("v1", "", "running"), http.StatusConflict)
			assert.False(t, k.running.has("a", refused.Run), name)
			<-woken

			stored, begun := put(packageJSON("v1", "", "running"), http.StatusOK)
			assert.Contains(t, stored, `"literal":"v1"`)
			time.Sleep(5 * time.Second)
			assert.True(t, k.running.has("a", begun.Run), name)
			assert.Equal(t, map[string]float64{"a": 5}, secondsOf(t, k.running), name)

			time.Sleep(2 * time.Second)
			if c.isKilled {
				exit()
			} else {
				_, ended := put(strings.NewReplacer("running", "succeeded", `"url":""`, `"url":"out"`).Replace(stored), c.finalReply)
				assert.Equal(t, stampFor(newPackage(t, "v1", "out", "")), ended, name)
			}
			assert.Equal(t, "a", <-woken)
			time.Sleep(time.Minute)
			assert.False(t, k.running.has("a", begun.Run), name)
			assert.Equal(t, map[string]float64{"a": 7}, secondsOf(t, k.running), name)
		})
	}
}

func TestEveryTenantHasASeriesOfItsOwnUntilItIsGone(t *testing.T) {
	r := newRig(t, "")
	for i := range 2 * usage.MaxTenants {
		require.NoError(t, r.Reconcile(t.Context(), fmt.Sprint(i), false))
	}
	r.Release(t.Context(), "0", true)
	r.Release(t.Context(), "1", false)
	assert.Len(t, secondsOf(t, r.running), 2*usage.MaxTenants-1)
}
