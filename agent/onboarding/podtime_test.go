package onboarding

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"nswatcher/agent/executor"
	"nswatcher/internal/api/usage"
)

func podThatRequests(namespace, node string) *corev1.Pod {
	container := corev1.Container{Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse("250m"), corev1.ResourceMemory: resource.MustParse("1k"),
	}}}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace}, Spec: corev1.PodSpec{NodeName: node, Containers: []corev1.Container{container, container}}}
	executor.TrimPod(pod)
	executor.TrimPod(pod) // A cache may trim an object twice.
	return pod
}

func collected(t *testing.T, p *podTime) map[string][]float64 {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(p)
	families, err := registry.Gather()
	require.NoError(t, err)
	values := map[string][]float64{}
	for _, family := range families {
		for _, series := range family.GetMetric() {
			tenant := series.GetLabel()[0].GetValue()
			values[tenant] = append(values[tenant], series.GetCounter().GetValue())
		}
	}
	return values
}

func TestPodTimeCountsATenantsPodsWhileTheyHaveANodeAndThisSidecarLeads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tenants := sets.New("team")
		p := newPodTime(tenants.Has)
		first, pending, second := podThatRequests("team", "node"), podThatRequests("team", ""), podThatRequests("team", "node")
		p.observe(nil, first)
		p.observe(nil, pending)
		p.observe(nil, podThatRequests("static", "node"))
		time.Sleep(time.Hour)
		require.Empty(t, collected(t, p))

		p.setCounting(true)
		time.Sleep(10 * time.Second)
		p.observe(pending, second)
		time.Sleep(5 * time.Second)
		p.observe(first, nil)
		time.Sleep(20 * time.Second)
		require.Equal(t, map[string][]float64{"team": {40 * 0.5, 40 * 2000}}, collected(t, p))

		p.setCounting(false)
		time.Sleep(time.Minute)
		p.setCounting(true)
		p.observe(second, nil)
		time.Sleep(time.Hour)
		require.Equal(t, map[string][]float64{"team": {40 * 0.5, 40 * 2000}}, collected(t, p))

		tenants.Delete("team")
		time.Sleep(podTimeMemory)
		assert.Empty(t, collected(t, p))
		assert.NotContains(t, p.accounts, "team")
	})
}

func TestPodTimeNamesEveryTenant(t *testing.T) {
	p := newPodTime(func(string) bool { return true })
	p.setCounting(true)
	for i := range 2 * usage.MaxTenants {
		p.observe(nil, podThatRequests(strconv.Itoa(i), "node"))
	}
	assert.Len(t, collected(t, p), 2*usage.MaxTenants)
}
