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
	// stockUntil holds the components that have no sidecar yet, and whose pods are admitted without it.
	// The value is the stamp of the roll that ends this. Another replica may make that roll first.
	stockUntil map[fission.Component]string
}

// checkAdmission returns an error unless a dry run shows that the workload's next pod would be admitted.
func (r roller) checkAdmission(ctx context.Context, w *workload, stamp string) error {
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
	if r.refusals.record(w.component, stamp, !w.hasSidecar() && !refusal.StockToo) >= refusalDelay {
		r.refusals.warnings.Set(ctx, w.component.Name, []unserved.Warning{{About: *w.reference(), Reason: reasonInjectionRefused, Message: message}})
	}
	return fmt.Errorf("%s: %s", w, message)
}

// record stores a refusal and returns how long the component's pods have been refused.
func (r *refusals) record(component fission.Component, stamp string, skipSidecar bool) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.since == nil {
		r.since, r.stockUntil = map[fission.Component]time.Time{}, map[fission.Component]string{}
	}
	if _, known := r.since[component]; !known {
		r.since[component] = time.Now()
	}
	delete(r.stockUntil, component)
	if skipSidecar {
		r.stockUntil[component] = stamp
	}
	return time.Since(r.since[component])
}

func (r *refusals) clear(ctx context.Context, component fission.Component) {
	r.warnings.Set(ctx, component.Name, nil)
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.since, component)
	delete(r.stockUntil, component)
}

// skipsSidecar tells the webhook to leave the sidecar out, so that Fission can still replace a lost pod.
func (r *refusals) skipsSidecar(pod *corev1.Pod) bool {
	component, _ := inject.HostOf(pod)
	r.mu.Lock()
	defer r.mu.Unlock()
	stamp, refused := r.stockUntil[component]
	return refused && pod.Annotations[rolledAnnotation] != stamp
}

func (w *workload) hasSidecar() bool {
	return slices.ContainsFunc(w.pods, func(pod *corev1.Pod) bool { return inject.SidecarOf(pod) != nil })
}
