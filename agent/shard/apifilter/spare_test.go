package apifilter

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"pgregory.net/rapid"
)

// podStore is an API server with pods in namespace "a", and nothing else.
type podStore struct {
	changes Changes

	mu       sync.Mutex
	pods     map[string]corev1.Pod
	version  int
	requests []string
}

func (s *podStore) set(name string, edit func(*corev1.Pod)) {
	s.mu.Lock()
	defer s.changes.note("pods", "a", name)
	defer s.mu.Unlock()
	if edit == nil {
		delete(s.pods, name)
		return
	}
	s.version++
	pod, exists := s.pods[name]
	if !exists {
		pod.Name, pod.UID = name, types.UID(fmt.Sprint(s.version))
	}
	pod.ResourceVersion = fmt.Sprint(s.version)
	edit(&pod)
	s.pods[name] = pod
}

func (s *podStore) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = append(s.requests, path.Base(r.URL.Path)+"?"+r.URL.RawQuery)
	w.Header().Set("Content-Type", "application/json")
	name, isPod := strings.CutPrefix(r.URL.Path, "/api/v1/namespaces/a/pods/")
	switch pod, exists := s.pods[name]; {
	case isWatch(r):
	case isPod && exists:
		_ = json.NewEncoder(w).Encode(pod)
	case isPod:
		w.WriteHeader(http.StatusNotFound)
	case path.Base(r.URL.Path) == "pods":
		_ = json.NewEncoder(w).Encode(corev1.PodList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}, Items: slices.Collect(maps.Values(s.pods))})
	default:
		fmt.Fprint(w, `{"items":[]}`)
	}
}

func (s *podStore) asked(part string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.requests, func(request string) bool { return strings.Contains(request, part) })
}

func spared(t *testing.T) (*podStore, kubernetes.Interface) {
	t.Helper()
	store := &podStore{pods: map[string]corev1.Pod{}}
	return store, clientThrough(t, store.ServeHTTP, SpareWatches(t.Context(), "a", &store.changes))
}

func poolPod(managed string, phase corev1.PodPhase) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Labels, pod.Status.Phase = map[string]string{executorLabel: "poolmgr", "managed": managed}, phase
	}
}

var readyPoolPods = metav1.ListOptions{LabelSelector: "executorType=poolmgr,managed=true", FieldSelector: "status.phase=Running", Limit: 500}

// listAndWatch does as an informer does.
func listAndWatch(t *testing.T, client kubernetes.Interface) (*corev1.PodList, watch.Interface) {
	t.Helper()
	list, err := client.CoreV1().Pods("a").List(t.Context(), readyPoolPods)
	require.NoError(t, err)
	options := readyPoolPods
	options.Limit, options.ResourceVersion = 0, list.ResourceVersion
	watcher, err := client.CoreV1().Pods("a").Watch(t.Context(), options)
	require.NoError(t, err)
	t.Cleanup(watcher.Stop)
	return list, watcher
}

func TestAnInformerFollowsTheAPIServerWithNoWatchOfItsOwn(t *testing.T) {
	store, client := spared(t)
	_, watcher := listAndWatch(t, client)
	seen := map[string]corev1.Pod{}
	rapid.Check(t, func(r *rapid.T) {
		for range rapid.IntRange(1, 12).Draw(r, "changes") {
			edits := []func(*corev1.Pod){nil, poolPod("true", corev1.PodPending), poolPod("true", corev1.PodRunning), poolPod("false", corev1.PodRunning)}
			store.set(rapid.StringMatching("[a-f]").Draw(r, "pod"), edits[rapid.IntRange(0, len(edits)-1).Draw(r, "edit")])
		}
		want := maps.Clone(store.pods)
		maps.DeleteFunc(want, func(_ string, pod corev1.Pod) bool {
			return pod.Labels["managed"] != "true" || pod.Status.Phase != corev1.PodRunning
		})
		for !maps.EqualFunc(want, seen, func(a, b corev1.Pod) bool { return a.ResourceVersion == b.ResourceVersion }) {
			select {
			case event := <-watcher.ResultChan():
				pod := event.Object.(*corev1.Pod)
				known, isKnown := seen[pod.Name]
				require.Equal(r, event.Type != watch.Added, isKnown && known.UID == pod.UID, "%s of %s", event.Type, pod.Name)
				if seen[pod.Name] = *pod; event.Type == watch.Deleted {
					delete(seen, pod.Name)
				}
			case <-time.After(10 * time.Second):
				r.Fatalf("the informer has %v, and the API server %v", slices.Collect(maps.Keys(seen)), slices.Collect(maps.Keys(want)))
			}
		}
	})
	assert.False(t, store.asked("watch=true"))
}

func TestACollectionThatGrowsTooLargeIsLeftToTheAPIServer(t *testing.T) {
	store, client := spared(t)
	list, watcher := listAndWatch(t, client)
	store.set("large", func(pod *corev1.Pod) {
		poolPod("true", corev1.PodRunning)(pod)
		pod.Annotations = map[string]string{"filler": strings.Repeat("x", maxCollectionBytes)}
	})
	event := <-watcher.ResultChan()
	require.Equal(t, watch.Error, event.Type)
	assert.EqualValues(t, http.StatusGone, event.Object.(*metav1.Status).Code)

	again := readyPoolPods
	again.ResourceVersion = list.ResourceVersion
	list, err := client.CoreV1().Pods("a").List(t.Context(), again)
	require.NoError(t, err)
	assert.Len(t, list.Items, 1)
	assert.False(t, store.asked(versionPrefix), "the API server would refuse our resourceVersion")
}

func TestAWatchWaitsUntilTheExecutorHasAUseForIt(t *testing.T) {
	store, client := spared(t)
	events := client.CoreV1().Events("a")
	list, err := events.List(t.Context(), metav1.ListOptions{ResourceVersion: "0", Limit: 500})
	require.NoError(t, err)
	opened := make(chan error)
	go func() {
		_, err := events.Watch(t.Context(), metav1.ListOptions{ResourceVersion: list.ResourceVersion})
		opened <- err
	}()

	_, pods := listAndWatch(t, client)
	store.set("pod", poolPod("true", corev1.PodRunning))
	<-pods.ResultChan()
	assert.False(t, store.asked("events?"))

	store.set("pod", poolPod("false", corev1.PodRunning))
	require.NoError(t, <-opened)
	assert.True(t, store.asked("events?resourceVersion=0&watch=true"))
}
