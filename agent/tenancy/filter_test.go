package tenancy

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/features"
	featuretesting "k8s.io/client-go/features/testing"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"nswatcher/internal/fission"
	"nswatcher/internal/mirror"
)

const patience, poll = 30 * time.Second, 5 * time.Millisecond

func gatewayTrigger(namespace, name, uid, version string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "fission.io/v1", "kind": "HTTPTrigger", "spec": map[string]any{"routeConfig": map[string]any{"provider": "gateway"}},
		"metadata": map[string]any{"namespace": namespace, "name": name, "uid": uid, "resourceVersion": version},
	}}
}

// apiServer is a source that lists some triggers, and then reports the events that a test gives it.
type apiServer struct {
	*watch.RaceFreeFakeWatcher
	listed []*unstructured.Unstructured
}

func (s apiServer) List(metav1.ListOptions) (runtime.Object, error) {
	list := &unstructured.UnstructuredList{}
	for _, item := range s.listed {
		list.Items = append(list.Items, *item)
	}
	return list, nil
}

func (s apiServer) Watch(metav1.ListOptions) (watch.Interface, error) {
	return s.RaceFreeFakeWatcher, nil
}

func (apiServer) IsWatchListSemanticsUnSupported() bool { return true }

func collectionOf(t *testing.T, shows func(string) bool, triggers ...*unstructured.Unstructured) (*collection, apiServer) {
	t.Helper()
	source := apiServer{watch.NewRaceFreeFake(), triggers}
	c := newCollection("HTTPTrigger", mirror.New(source, &unstructured.Unstructured{}, nil), shows)
	c.awaitView = func(context.Context) {}
	go c.source.Run(t.Context())
	require.True(t, c.source.AwaitSync(t.Context()))
	return c, source
}

func TestAnInformerSeesExactlyTheShownNamespaces(t *testing.T) {
	for _, streamsLists := range []bool{true, false} {
		t.Run(fmt.Sprint("streaming lists ", streamsLists), func(t *testing.T) {
			featuretesting.SetFeatureDuringTest(t, features.WatchListClient, streamsLists)
			var hidden atomic.Value
			hidden.Store("b")
			shows := func(namespace string) bool { return hidden.Load() != namespace }
			objects, source := collectionOf(t, shows, gatewayTrigger("a", "t", "first", "10"), gatewayTrigger("b", "t", "first", "11"))
			var current atomic.Pointer[collection]
			current.Store(objects)
			sidecar := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				filter(http.NotFoundHandler(), "httptriggers", current.Load()).ServeHTTP(w, r)
			}))
			t.Cleanup(sidecar.Close)

			client, err := dynamic.NewForConfig(&rest.Config{Host: sidecar.URL})
			require.NoError(t, err)
			triggers := client.Resource(fission.GroupVersion.WithResource("httptriggers"))
			informer := cache.NewSharedInformer(&cache.ListWatch{
				ListWithContextFunc:  func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) { return triggers.List(ctx, o) },
				WatchFuncWithContext: triggers.Watch,
			}, &unstructured.Unstructured{}, 0)
			go informer.RunWithContext(t.Context())
			await := func(want ...string) {
				t.Helper()
				require.EventuallyWithT(t, func(t *assert.CollectT) {
					var seen []string
					for _, item := range informer.GetStore().List() {
						trigger := item.(*unstructured.Unstructured)
						seen = append(seen, fmt.Sprint(trigger.GetNamespace(), " ", trigger.GetUID(), " ", trigger.GetResourceVersion()))
					}
					assert.ElementsMatch(t, want, seen)
				}, patience, poll)
			}
			await("a first 10")

			hidden.Store("a")
			objects.markChanged("a")
			objects.markChanged("b")
			await("b first 11")
			source.Modify(gatewayTrigger("a", "t", "first", "12"))
			source.Modify(gatewayTrigger("b", "t", "first", "13"))
			await("b first 13")
			source.Modify(gatewayTrigger("b", "t", "second", "14"))
			await("b second 14")

			hidden.Store("b")
			restarted, source := collectionOf(t, shows, gatewayTrigger("a", "t", "first", "12"), gatewayTrigger("b", "t", "second", "14"))
			current.Store(restarted)
			sidecar.CloseClientConnections()
			await("a first 12")
			source.Delete(gatewayTrigger("a", "t", "first", "15"))
			await()
		})
	}
}

func TestATriggerCannotChangeTheHTTPRouteOfAnotherNamespace(t *testing.T) {
	const passed = http.StatusAccepted
	upstream := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			w.WriteHeader(passed)
		}
		_, _ = fmt.Fprintf(w, `{"metadata": {"labels": {%q: "owner"}}}`, fission.TriggerNamespaceLabel)
	})
	for claimants, want := range map[string][2]int{
		"":             {passed, passed},
		"other":        {passed, passed},
		"owner":        {http.StatusNotFound, passed},
		"owner hidden": {http.StatusNotFound, passed},
		"owner other":  {http.StatusNotFound, http.StatusForbidden},
	} {
		triggers := []*unstructured.Unstructured{gatewayTrigger("owner", "unrelated", "uid", "1")}
		for namespace := range strings.FieldsSeq(claimants) {
			triggers = append(triggers, gatewayTrigger(namespace, "web", "uid", "1"))
		}
		objects, _ := collectionOf(t, func(namespace string) bool { return namespace != "hidden" }, triggers...)
		for i, method := range []string{http.MethodDelete, http.MethodPut} {
			reply := httptest.NewRecorder()
			filter(upstream, "httptriggers", objects).ServeHTTP(reply, httptest.NewRequest(method, "/apis/gateway.networking.k8s.io/v1/namespaces/fission/httproutes/web", nil))
			assert.Equal(t, want[i], reply.Code, "%s with the claimants %q", method, claimants)
		}
	}
}
