package bench

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/tools/cache"

	"nswatcher/integration/lab"
)

const (
	// clients is how many requests the benchmarks have in flight when they send many.
	clients     = 16
	longTimeout = 30 * time.Minute
)

// A system onboards a namespace that has its label, and says so in a condition on an object of the same name.
type system struct {
	label     string
	resource  schema.GroupVersionResource
	condition string
}

var (
	nswatcher = system{lab.ManagedLabel, corev1.SchemeGroupVersion.WithResource("namespaces"), lab.Ready}
	tenancy   = system{"fission.io/enabled", schema.GroupVersionResource{Group: "fission.io", Version: "v1", Resource: "fissiontenants"}, "Ready"}
)

// stopwatch notes, from a watch, when each namespace is first ready.
type stopwatch struct {
	system
	t     *testing.T
	mutex sync.Mutex
	ready map[string]time.Time
}

func (s system) watch(t *testing.T) *stopwatch {
	t.Helper()
	watch := &stopwatch{system: s, t: t, ready: map[string]time.Time{}}
	client := lab.Dynamic.Resource(s.resource)
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType: &unstructured.Unstructured{},
		ListerWatcher: &cache.ListWatch{
			ListWithContextFunc:  func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) { return client.List(ctx, o) },
			WatchFuncWithContext: client.Watch,
		},
		Handler: cache.ResourceEventHandlerFuncs{AddFunc: watch.note, UpdateFunc: func(_, object any) { watch.note(object) }},
	})
	go informer.RunWithContext(t.Context())
	require.True(t, cache.WaitForCacheSync(t.Context().Done(), informer.HasSynced))
	return watch
}

func (w *stopwatch) note(object any) {
	now := time.Now()
	w.mutex.Lock()
	defer w.mutex.Unlock()
	var seen struct {
		Metadata metav1.ObjectMeta      `json:"metadata"`
		Status   corev1.NamespaceStatus `json:"status"` // a tenant's conditions have the same shape
	}
	raw, ok := object.(*unstructured.Unstructured)
	if !ok || runtime.DefaultUnstructuredConverter.FromUnstructured(raw.Object, &seen) != nil {
		return
	}
	isReady := slices.ContainsFunc(seen.Status.Conditions, func(c corev1.NamespaceCondition) bool {
		return string(c.Type) == w.condition && c.Status == corev1.ConditionTrue
	})
	if isReady && w.ready[seen.Metadata.Name].IsZero() {
		w.ready[seen.Metadata.Name] = now
	}
}

// await returns the moment at which the last of the namespaces was ready.
func (w *stopwatch) await(names ...string) time.Time {
	w.t.Helper()
	var last time.Time
	lab.Within(w.t, lab.Timeout+time.Duration(len(names))*time.Second, "namespaces to be ready", func() error {
		w.mutex.Lock()
		defer w.mutex.Unlock()
		for _, name := range names {
			if w.ready[name].IsZero() {
				return fmt.Errorf("%s is not", name)
			}
			if w.ready[name].After(last) {
				last = w.ready[name]
			}
		}
		return nil
	})
	return last
}

// onboard is the time from sending the first label until all the namespaces are ready.
func (w *stopwatch) onboard(names ...string) time.Duration {
	w.t.Helper()
	start := time.Now()
	each(w.t, names, func(name string) error { return setLabel(w.t.Context(), name, w.label) })
	return w.await(names...).Sub(start)
}

// oneByOne onboards single namespaces on an otherwise quiet cluster. The first only warms caches and connections.
func (w *stopwatch) oneByOne(times *series) {
	w.t.Helper()
	for i, name := range createNamespaces(w.t, 21) {
		time.Sleep(300 * time.Millisecond)
		if took := w.onboard(name); i > 0 {
			times.addTime(took)
		}
	}
}

func setLabel(ctx context.Context, namespace, key string) error {
	patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:"true"}}}`, key)
	_, err := lab.Kube.CoreV1().Namespaces().Patch(ctx, namespace, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

func each(t *testing.T, names []string, do func(name string) error) {
	t.Helper()
	var group errgroup.Group
	group.SetLimit(clients)
	for _, name := range names {
		group.Go(func() error { return do(name) })
	}
	require.NoError(t, group.Wait())
}

// createNamespaces returns once Kubernetes's own controllers have done their work on them.
// Emptying the cluster afterwards is quicker than deleting them.
func createNamespaces(t *testing.T, count int) []string {
	t.Helper()
	lab.Dirty(t)
	ctx, core, prefix := t.Context(), lab.Kube.CoreV1(), rand.String(4)
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprintf("bench-%s-%d", prefix, i)
	}
	each(t, names, func(name string) error {
		_, err := core.Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		return err
	})
	for _, name := range names[max(0, count-2*clients):] {
		lab.Within(t, longTimeout, "Kubernetes's controllers", func() error {
			if _, err := core.ServiceAccounts(name).Get(ctx, "default", metav1.GetOptions{}); err != nil {
				return err
			}
			_, err := core.ConfigMaps(name).Get(ctx, "kube-root-ca.crt", metav1.GetOptions{})
			return err
		})
	}
	return names
}

// shiftPhase starts the samples of a series at evenly spread points of the kubelet's one-second poll of its containers.
// Each sample ends at such a poll, so otherwise all would start at the same point, and share its luck.
func shiftPhase(sample, samples int) {
	time.Sleep(time.Second * time.Duration(sample) / time.Duration(samples))
}

// awaitQuiet waits until no ServiceAccount has written anything but a Lease for a second. Events trail the conditions.
func awaitQuiet(t *testing.T) {
	t.Helper()
	lab.Within(t, longTimeout, "the writes to end", func() error {
		audit := lab.StartAudit(t)
		time.Sleep(time.Second)
		writes := slices.DeleteFunc(audit.Writes(""), func(r lab.APIRequest) bool { return r.Resource == "leases" })
		if len(writes) > 0 {
			return fmt.Errorf("there was %s", writes[0])
		}
		return nil
	})
}
