package injector

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"nswatcher/agent/inject"
	"nswatcher/agent/unserved"
	"nswatcher/internal/dryrun"
	"nswatcher/internal/fission"
)

const (
	reasonInjectionRefused = "InjectionRefused"
	// refusalDelay delays the Warning, because the API server may not have reached a new webhook replica yet.
	refusalDelay = 10 * time.Second
)

// refusals holds the workloads whose injected pods the cluster would not admit.
type refusals struct {
	warnings unserved.Warnings

	mu    sync.Mutex
	since map[fission.Component]time.Time
	// skipSidecar marks components that have no sidecar yet, and whose pods are admitted without it.
	skipSidecar map[fission.Component]bool
}

// checkAdmission returns an error unless a dry run shows that the workload's next pod would be admitted.
func (r roller) checkAdmission(ctx context.Context, w *workload) error {
	pod := inject.PodOf(&w.Spec.Template)
	refusal, err := dryrun.Submit(ctx, r.client.CoreV1().Pods(r.namespace), w.Name, pod, inject.Stock(pod))
	if err != nil {
		return fmt.Errorf("submitting a pod of %s as a dry run: %w", w, err)
	}
	if refusal == nil {
		r.refusals.clear(ctx, w.component)
		return nil
	}
	message := fmt.Sprintf("The pods are not replaced, because a pod with the nswatcher sidecar would be refused: %s. To fix this, %s.", refusal.Cause, refusal.Fix())
	neverInjected := !slices.ContainsFunc(w.pods, func(pod *corev1.Pod) bool { return inject.SidecarOf(pod) != nil })
	if r.refusals.record(w.component, neverInjected && !refusal.StockToo) >= refusalDelay {
		r.refusals.warnings.Set(ctx, w.component.Name, []unserved.Warning{{About: *w.reference(), Reason: reasonInjectionRefused, Message: message}})
	}
	return fmt.Errorf("%s: %s", w, message)
}

// record stores a refusal and returns how long the component's pods have been refused.
func (r *refusals) record(component fission.Component, skipSidecar bool) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.since == nil {
		r.since, r.skipSidecar = map[fission.Component]time.Time{}, map[fission.Component]bool{}
	}
	if _, known := r.since[component]; !known {
		r.since[component] = time.Now()
	}
	r.skipSidecar[component] = skipSidecar
	return time.Since(r.since[component])
}

func (r *refusals) clear(ctx context.Context, component fission.Component) {
	r.warnings.Set(ctx, component.Name, nil)
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.since, component)
	delete(r.skipSidecar, component)
}

// skipsSidecar tells the webhook to leave the sidecar out, so that Fission can still replace a lost pod.
func (r *refusals) skipsSidecar(component fission.Component) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.skipSidecar[component]
}
