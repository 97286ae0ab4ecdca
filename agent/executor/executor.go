// Package executor runs the function pods of managed namespaces, as Fission's executor does for static ones. It is one
// controller for all of them, and keeps nothing that it cannot rebuild from the cluster and the routers' reports.
//
// While it holds the Lease it has a term. The term has a stream from each router, and a tenant for each namespace.
// A tenant writes the objects of package template, and follows each function's ledger by specializing and deleting pods.
package executor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync/atomic"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"nswatcher/agent/executor/template"
	"nswatcher/agent/sidecar"
	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/names"
	"nswatcher/internal/api/slots"
	"nswatcher/internal/fission"
	"nswatcher/internal/lease"
	"nswatcher/internal/lifecycle"
	"nswatcher/internal/notify"
	"nswatcher/internal/report"
	"nswatcher/internal/settings"
)

// Dependencies are what the executor works with.
type Dependencies struct {
	Pod     sidecar.Pod
	Serving fission.Serving
	// Env is that of Fission's executor container.
	Env []string

	Live       *settings.Live
	Client     kubernetes.Interface
	Config     *rest.Config
	Reporter   report.Reporter
	Lease      *lease.Lease
	Namespaces *lifecycle.Namespaces
	Tasks      *sidecar.Tasks
}

// Executor only watches where Fission's own executor serves the managed namespaces.
type Executor struct {
	Dependencies
	Watches
	templates template.Settings
	metrics   *metrics
	tokens    *routerTokens

	// term is nil while another pod holds the Lease.
	term       atomic.Pointer[term]
	isStopping atomic.Bool
	changed    notify.Signal
}

// New registers the executor's watches and tasks.
func New(d Dependencies) (_ *Executor, err error) {
	e := &Executor{Dependencies: d, metrics: newMetrics(), tokens: newRouterTokens(d.Client, d.Pod.Namespace)}
	if err := e.watch(); err != nil || d.Serving != fission.BySidecars {
		return e, err
	}
	patch, err := os.ReadFile(template.PatchFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("reading Fission's value runtimePodSpec: %w", err)
	}
	if e.templates, err = template.ReadSettings(d.Env, patch); err != nil {
		slog.Warn("function pods are made without a setting of Fission's that cannot be read", "error", err)
	}
	d.Tasks.Go(e.run)
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+slots.Path, e.acceptRouter)
	return e, d.Tasks.ServePort(names.ExecutorPort, mux)
}

// Extend adds the executor's part to the sidecar's role.
func (e *Executor) Extend(role sidecar.Role) sidecar.Role {
	if e.Serving == fission.BySidecars {
		role.Drain, role.Metrics, role.StandbyMetrics = e.stop, e.metrics.registry, e.standbyMetrics
	}
	return role
}

func (e *Executor) run(ctx context.Context) error {
	if !e.Tasks.AwaitSynced(ctx) {
		return nil
	}
	e.Lease.WhileLeader(ctx, e.lead)
	return nil
}

func (e *Executor) lead(ctx context.Context) {
	t := newTerm(ctx, e)
	e.term.Store(t)
	if !e.isStopping.Load() {
		t.run()
	}
	t.end()
	e.metrics.reset()
	e.term.Store(nil)
	e.changed.Broadcast()
}

// stop ends the term before the Lease is released, so that no slot is lent once another pod leads.
func (e *Executor) stop(ctx context.Context) {
	e.isStopping.Store(true)
	if t := e.term.Load(); t != nil {
		t.end()
	}
	e.changed.Await(ctx, func() bool { return e.term.Load() == nil })
}

// AwaitWrites returns once nothing more is created in a namespace that is not Managed any more.
func (e *Executor) AwaitWrites(namespace string) {
	if t := e.term.Load(); t != nil {
		if n := t.find(namespace); n != nil {
			n.writer.mu.Lock()
			defer n.writer.mu.Unlock()
		}
	}
}

// duty is how much the executor does in a namespace.
type duty int

const (
	// lendOnly changes nothing. It keeps warm functions answering while a namespace passes to Fission's own executor.
	lendOnly duty = iota
	// runPods also specializes, scales and deletes pods.
	runPods
	// runAll also writes Deployments, Services and autoscalers.
	runAll
)

// dutyIn goes on serving while a repair or a later RoleBinding fails, because functions do not depend on either.
func (e *Executor) dutyIn(name string) duty {
	switch namespace, phase := e.Namespaces.Get(name); {
	case phase == lifecycle.Managed && (condition.IsTrue(namespace, condition.Provisioned) || condition.HasBeenRouted(namespace)):
		return runAll
	case phase == lifecycle.Leaving && !e.Namespaces.BelongsToFission(name):
		return runPods
	default:
		return lendOnly
	}
}

// standbyMetrics returns the address at which each standby serves Fission's metrics.
func (e *Executor) standbyMetrics() map[string]string {
	addresses := map[string]string{}
	for _, pod := range e.fissionPods.All() {
		if names.IsStandby(pod.Labels) && fission.IsPodReady(pod) && pod.Name != e.Pod.Name {
			addresses[pod.Name] = net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(names.FissionMetricsPort))
		}
	}
	return addresses
}
