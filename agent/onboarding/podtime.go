package onboarding

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"

	"nswatcher/internal/api/usage"
	"nswatcher/internal/lifecycle"
)

// podTimeMemory is how long the series of a namespace that has left are kept, so that their last values are scraped.
const podTimeMemory = 10 * time.Minute

var (
	cpuTime = prometheus.NewDesc("nswatcher_tenant_pod_cpu_seconds_total",
		"Time for which a managed namespace's function and builder pods had a node, times the CPU cores that they requested.", []string{usage.TenantLabel}, nil)
	memoryTime = prometheus.NewDesc("nswatcher_tenant_pod_memory_byte_seconds_total",
		"Time for which a managed namespace's function and builder pods had a node, times the bytes of memory that they requested.", []string{usage.TenantLabel}, nil)
)

// podTime counts what each tenant's pods reserve. Every sidecar follows the pods, but only the leader counts.
type podTime struct {
	isTenant func(namespace string) bool

	mu         sync.Mutex
	isCounting bool
	accounts   map[string]*podAccount
}

type podAccount struct {
	millicores, bytes        int64
	coreSeconds, byteSeconds float64
	settledAt, countedAt     time.Time
}

func newPodTime(isTenant func(namespace string) bool) *podTime {
	return &podTime{isTenant: isTenant, accounts: map[string]*podAccount{}}
}

func (r *role) countPodTime() error {
	p := newPodTime(func(name string) bool {
		_, phase := r.Namespaces.Get(name)
		return phase == lifecycle.Managed || phase == lifecycle.Leaving
	})
	r.workloads.Pods.OnChange(p.observe)
	r.workloads.builderPods.OnChange(p.observe)
	r.Tasks.Go(func(ctx context.Context) error {
		r.Lease.WhileLeader(ctx, p.count)
		return nil
	})
	return prometheus.Register(p)
}

// requestsOf reads a pod that executor.TrimPod has trimmed.
func requestsOf(pod *corev1.Pod) (millicores, bytes int64) {
	if pod == nil || pod.Spec.Resources == nil {
		return 0, 0
	}
	return pod.Spec.Resources.Requests.Cpu().MilliValue(), pod.Spec.Resources.Requests.Memory().Value()
}

func (p *podTime) observe(before, after *corev1.Pod) {
	oldCPU, oldMemory := requestsOf(before)
	cpu, memory := requestsOf(after)
	if cpu == oldCPU && memory == oldMemory {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	namespace := cmp.Or(after, before).Namespace
	if p.accounts[namespace] == nil {
		p.accounts[namespace] = &podAccount{}
	}
	a := p.accounts[namespace]
	p.settle(namespace, a)
	a.millicores, a.bytes = a.millicores+cpu-oldCPU, a.bytes+memory-oldMemory
}

// count counts until ctx ends.
func (p *podTime) count(ctx context.Context) {
	p.setCounting(true)
	<-ctx.Done()
	p.setCounting(false)
}

func (p *podTime) setCounting(isCounting bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for namespace, a := range p.accounts {
		p.settle(namespace, a)
	}
	p.isCounting = isCounting
}

func (p *podTime) settle(namespace string, a *podAccount) {
	now := time.Now()
	if p.isCounting && p.isTenant(namespace) {
		seconds := now.Sub(a.settledAt).Seconds()
		a.coreSeconds += seconds * float64(a.millicores) / 1000
		a.byteSeconds += seconds * float64(a.bytes)
		a.countedAt = now
	}
	a.settledAt = now
}

// Describe implements prometheus.Collector.
func (*podTime) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- cpuTime
	descriptions <- memoryTime
}

// Collect implements prometheus.Collector.
func (p *podTime) Collect(metrics chan<- prometheus.Metric) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for namespace, a := range p.accounts {
		switch p.settle(namespace, a); {
		case time.Since(a.countedAt) < podTimeMemory:
			metrics <- prometheus.MustNewConstMetric(cpuTime, prometheus.CounterValue, a.coreSeconds, namespace)
			metrics <- prometheus.MustNewConstMetric(memoryTime, prometheus.CounterValue, a.byteSeconds, namespace)
		case a.millicores == 0 && a.bytes == 0:
			delete(p.accounts, namespace)
		default:
			a.coreSeconds, a.byteSeconds = 0, 0 // A series that returns must not repeat what it has counted.
		}
	}
}
