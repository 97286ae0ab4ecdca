package executor

import (
	"cmp"
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"nswatcher/agent/executor/template"
	"nswatcher/internal/api/names"
	"nswatcher/internal/api/slots"
	"nswatcher/internal/fission"
	"nswatcher/internal/mirror"
)

// service is the state of a newdeploy or container function. The ledger treats its Service as one pod without a limit.
type service struct {
	// lent is the UID of the Service while it is in the ledger.
	lent types.UID
	// deployment is nil while there is none, or while the cache has yet to show its last scaling.
	deployment *appsv1.Deployment
	// coming has its pods that are not ready.
	coming    []*corev1.Pod
	isScaling bool
	scaledAt  mirror.Version
	// wantedAt is when the function last had a ready pod or a waiting call.
	wantedAt time.Time
}

func replicasOf(deployment *appsv1.Deployment) int32 { return ptr.Deref(deployment.Spec.Replicas, 1) }

func (f *function) minScale() int32 { return f.idle.minScale(&f.recipe.function.Spec) }

// refreshService lends the Service while it has a ready pod.
func (f *function) refreshService(pods []*corev1.Pod) {
	s := &f.service
	s.deployment, s.coming = nil, nil
	var ready types.UID
	if f.recipe.function != nil && !f.recipe.isPooled() && !s.isScaling {
		name := template.WorkloadName(f.recipe.function)
		if deployment, found := f.Deployments.Get(f.namespace, name); found && mirror.VersionOf(deployment.ResourceVersion) >= s.scaledAt {
			s.deployment = deployment
		}
		hasReadyPod := f.reviewReplicas(pods)
		if object, found := f.services.Get(f.namespace, name); found && hasReadyPod && s.deployment != nil && replicasOf(s.deployment) > 0 {
			ready = object.UID
		}
	}
	if s.lent != "" {
		s.wantedAt = time.Now()
	}
	if s.lent != ready {
		f.ledger.RemovePod(s.lent)
		if ready != "" {
			f.clearFailure("Function %s has a ready pod.")
		}
	}
	if s.lent = ready; ready != "" {
		// The name is what functions see in the Host header. Unlike an IP address, it never passes to another namespace.
		f.ledger.AddPod(ready, s.deployment.Name+"."+f.namespace, false, time.Now())
		if replicasOf(s.deployment) <= f.minScale() || f.duty == lendOnly {
			f.ledger.Limits.RetainPods = 1
		}
	}
}

// reviewReplicas replaces the pods that have lost their code, and reports whether one of the others is ready.
func (f *function) reviewReplicas(pods []*corev1.Pod) (hasReadyPod bool) {
	for _, pod := range pods {
		switch {
		case pod.Labels[fission.ExecutorTypeLabel] != f.recipe.function.Spec.Invoke.Execution.ExecutorType || pod.DeletionTimestamp != nil || fission.HasEnded(pod):
		case hasLostCode(pod):
			f.warnOfCrash(pod)
			f.deletions.Add(deletionOf(pod))
		case fission.IsPodReady(pod):
			hasReadyPod = true
		default:
			f.service.coming = append(f.service.coming, pod)
		}
	}
	return hasReadyPod
}

// hasLostCode is true if the runtime has exited since the fetcher started, because that loads the function only once.
func hasLostCode(pod *corev1.Pod) bool {
	fetcher, runtime := containerOf(pod, template.FetcherContainer), runtimeOf(pod)
	ended := cmp.Or(runtime.State.Terminated, runtime.LastTerminationState.Terminated)
	return pod.Labels[fission.ExecutorTypeLabel] == fission.DeploymentExecutor && fetcher.Ready && fetcher.State.Running != nil &&
		ended != nil && !ended.FinishedAt.Before(&fetcher.State.Running.StartedAt)
}

// startService scales up from zero. If the Deployment cannot get a pod, it says why.
func (f *function) startService(now time.Time) *slots.Cause {
	s := &f.service
	s.wantedAt = now
	if s.deployment != nil && replicasOf(s.deployment) == 0 && f.recipe.inputs != "" && !now.Before(f.retryAt) {
		f.scale(max(f.minScale(), 1))
		return nil
	}
	return cmp.Or(f.refusal, f.whyNoPod(f.id.UID, template.WorkloadName(f.recipe.function), s.coming))
}

// releaseService scales down a function that is idle, now that no router can call it.
func (f *function) releaseService() {
	f.ledger.RemovePod(f.service.lent)
	f.service.lent = ""
	if replicasOf(f.service.deployment) > f.minScale() && f.duty != lendOnly {
		f.scale(f.minScale())
	}
	f.podWork.Add(f.namespace)
}

// reapUnready scales down a function that nobody waits for, and whose pods do not become ready. It returns when that is due.
func (f *function) reapUnready(now time.Time) time.Time {
	s := &f.service
	if s.lent != "" || s.deployment == nil || replicasOf(s.deployment) <= f.minScale() || f.duty == lendOnly {
		return time.Time{}
	}
	spec := &f.recipe.function.Spec
	due := s.wantedAt.Add(spec.SpecializationTimeout() + max(spec.IdleTimeout(), spec.CallTimeout()))
	if f.idle.isSuspended && f.ledger.IsEmpty() {
		due = s.wantedAt.Add(suspendedIdle)
	}
	if !due.After(now) {
		s.wantedAt = now
		f.scale(f.minScale())
	}
	return due
}

func (f *function) scale(replicas int32) {
	name, isUp := f.service.deployment.Name, replicas > replicasOf(f.service.deployment)
	f.service.isScaling, f.service.deployment = true, nil
	go func() {
		ctx, cancel := context.WithTimeout(f.ctx, time.Minute)
		defer cancel()
		scaled, err := f.Client.AppsV1().Deployments(f.namespace).UpdateScale(ctx, name,
			&autoscalingv1.Scale{ObjectMeta: metav1.ObjectMeta{Namespace: f.namespace, Name: name}, Spec: autoscalingv1.ScaleSpec{Replicas: replicas}},
			metav1.UpdateOptions{FieldManager: names.Product})
		f.locked(func() {
			f.service.isScaling = false
			switch {
			case err == nil && isUp:
				f.metrics.coldStarts.WithLabelValues(f.namespace, f.namespace, f.id.Name).Inc()
				f.recover()
			case err != nil && isUp && !apierrors.IsNotFound(err):
				f.fail(ctx, fmt.Errorf("its Deployment cannot be scaled up: %w", err))
			}
			if err == nil {
				f.service.scaledAt = mirror.VersionOf(scaled.ResourceVersion)
			}
			f.refresh(f.newResolver(), f.podsByFunction()[f.id.UID])
			f.plan()
		})
	}()
}
