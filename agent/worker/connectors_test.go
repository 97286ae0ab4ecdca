package worker

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/cache"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/names"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
	"nswatcher/internal/lifecycle"
	"nswatcher/internal/mirror"
	"nswatcher/internal/settings"
)

func TestWhenConnectorsCannotDeliver(t *testing.T) {
	stock := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "router"}}
	injected, evicted := stock, stock
	injected.Spec.InitContainers, evicted.Status.Phase = []corev1.Container{{Name: names.Product}}, corev1.PodFailed
	suspended, leaving := condition.False(condition.Routed, reasons.Suspended, ""), condition.False(condition.Provisioned, reasons.Offboarding, "")
	for name, c := range map[string]struct {
		serving fission.Serving
		phase   lifecycle.Phase
		has     condition.Condition
		router  corev1.Pod
		want    bool
	}{
		"served":                                {serving: fission.BySidecars, phase: lifecycle.Managed, router: injected},
		"suspended":                             {fission.BySidecars, lifecycle.Managed, suspended, injected, true},
		"offboarding":                           {fission.BySidecars, lifecycle.Leaving, leaving, injected, true},
		"an offboarding that may yet be paused": {serving: fission.BySidecars, phase: lifecycle.Leaving, router: injected},
		"a router without the sidecar":          {serving: fission.BySidecars, phase: lifecycle.Managed, router: stock, want: true},
		"one that has ended":                    {serving: fission.BySidecars, phase: lifecycle.Managed, router: evicted},
		"an unsupported Fission":                {serving: fission.NotServed, phase: lifecycle.Managed, router: injected, want: true},
		"provisioning only":                     {fission.ProvisionOnly, lifecycle.Leaving, leaving, stock, false},
		"static":                                {fission.BySidecars, lifecycle.Leaving, leaving, stock, false},
		"never managed":                         {serving: fission.BySidecars, phase: lifecycle.Ignored, router: stock},
	} {
		client, namespaces := fake.NewSimpleClientset(&c.router), lifecycle.NewNamespaces(settings.Default(), "fission")
		namespaces.SetStatic([]string{"static"}, nil)
		routers := mirror.New(cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
				return client.CoreV1().Pods("").List(ctx, o)
			},
			WatchFuncWithContext: client.CoreV1().Pods("").Watch,
		}, client), &corev1.Pod{}, nil)
		go routers.Run(t.Context())
		require.True(t, routers.AwaitSync(t.Context()))

		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: corev1.NamespaceStatus{Conditions: []condition.Condition{c.has}}}
		keda := connectors{Dependencies: Dependencies{Serving: c.serving, Namespaces: namespaces}, routers: routers}
		assert.Equal(t, c.want, keda.cannotDeliver(namespace, c.phase), name)
	}
}
