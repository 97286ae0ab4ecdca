package builds

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"nswatcher/internal/api/usage"
)

var buildSeconds = prometheus.NewDesc("nswatcher_tenant_build_seconds_total",
	"Time that a namespace's builds have run, including their wait for a builder.", []string{usage.TenantLabel}, nil)

// tracker knows the builds that this process's shards are running. It is the collector of their time.
type tracker struct {
	// ended is called after a build has ended, in whatever way.
	ended func(namespace string)

	mu       sync.Mutex
	accounts map[string]*account
}

type account struct {
	// spent is the time of the builds that have ended.
	spent time.Duration
	runs  map[string]run
}

type run struct {
	began time.Time
	// unwatch stops waiting for the exit of its shard.
	unwatch func() bool
}

func newTracker(ended func(string)) *tracker {
	return &tracker{ended: ended, accounts: map[string]*account{}}
}

// open starts a namespace's series at zero, without which Prometheus would miss its first increase.
func (t *tracker) open(namespace string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.accountOf(namespace)
}

func (t *tracker) accountOf(namespace string) *account {
	if t.accounts[namespace] == nil {
		t.accounts[namespace] = &account{runs: map[string]run{}}
	}
	return t.accounts[namespace]
}

func (t *tracker) forget(namespace string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.accounts, namespace)
}

// begin notes a build, which ends with its shard at the latest.
func (t *tracker) begin(shard context.Context, namespace, id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.accountOf(namespace).runs[id] = run{began: time.Now(), unwatch: context.AfterFunc(shard, func() { t.end(namespace, id) })}
}

func (t *tracker) end(namespace, id string) {
	t.mu.Lock()
	if a := t.accounts[namespace]; a != nil {
		if r, isRunning := a.runs[id]; isRunning {
			r.unwatch()
			a.spent += time.Since(r.began)
			delete(a.runs, id)
		}
	}
	t.mu.Unlock()
	t.ended(namespace)
}

func (t *tracker) has(namespace, id string) (isRunning bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if a := t.accounts[namespace]; a != nil {
		_, isRunning = a.runs[id]
	}
	return isRunning
}

func (*tracker) Describe(descriptions chan<- *prometheus.Desc) { descriptions <- buildSeconds }

// Collect includes running builds, so a restart loses only the time since the last scrape.
func (t *tracker) Collect(metrics chan<- prometheus.Metric) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for namespace, a := range t.accounts {
		total := a.spent
		for _, r := range a.runs {
			total += time.Since(r.began)
		}
		metrics <- prometheus.MustNewConstMetric(buildSeconds, prometheus.CounterValue, total.Seconds(), namespace)
	}
}
