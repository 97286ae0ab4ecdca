package injector

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
	"nswatcher/internal/injection"
	"nswatcher/internal/report"
)

const (
	// refusalDelay delays the Warning, because the API server may not have reached a new webhook replica yet.
	refusalDelay = 10 * time.Second
)

// refusals holds the workloads whose injected pods the cluster would not admit.
type refusals struct {
	warnings report.Warnings

	mu         sync.Mutex
	components map[fission.Component]refusedComponent
}

type refusedComponent struct {
	// skipSidecar is true if the component has no sidecar yet, and its pods are admitted without it.
	skipSidecar bool
	// stamp is that of the roll that ends the skipping. Another replica may make that roll first.
	stamp string
}

// checkAdmission returns an error unless a dry run shows that the workload's next pod would be admitted.
func (r roller) checkAdmission(ctx context.Context, w *workload, stamp string) error {
	pod := injection.PodOf(&w.Spec.Template)
	refusal, err := injection.DryRun(ctx, r.client.CoreV1().Pods(r.namespace), w.Name, pod, injection.Stock(pod))
	if err != nil {
		return fmt.Errorf("submitting a pod of %s as a dry run: %w", w, err)
	}
	if refusal == nil {
		r.refusals.clear(ctx, w.component)
		return nil
	}
	message := fmt.Sprintf("The pods are not replaced, because a pod with the nswatcher sidecar would be refused: %s. To fix this, %s.", refusal.Cause, refusal.Fix())
	r.refusals.record(w.component, stamp, !w.hasSidecar() && !refusal.StockToo)
	r.refusals.warnings.Set(ctx, w.component.Name, report.Warning{About: *w.reference(), Reason: reasons.InjectionRefused, Message: message})
	return fmt.Errorf("%s: %s", w, message)
}

func (r *refusals) record(component fission.Component, stamp string, skipSidecar bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.components == nil {
		r.components = map[fission.Component]refusedComponent{}
	}
	r.components[component] = refusedComponent{skipSidecar: skipSidecar, stamp: stamp}
}

func (r *refusals) clear(ctx context.Context, component fission.Component) {
	r.warnings.Set(ctx, component.Name)
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.components, component)
}

// skipsSidecar tells the webhook to leave the sidecar out, so that Fission can still replace a lost pod.
func (r *refusals) skipsSidecar(pod *corev1.Pod) bool {
	component, _ := injection.FissionContainerOf(pod)
	r.mu.Lock()
	defer r.mu.Unlock()
	refused := r.components[component]
	return refused.skipSidecar && pod.Annotations[rolledAnnotation] != refused.stamp
}

func (w *workload) hasSidecar() bool {
	return slices.ContainsFunc(w.pods, func(pod *corev1.Pod) bool { return injection.SidecarOf(pod) != nil })
}
