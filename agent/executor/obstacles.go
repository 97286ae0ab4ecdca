package executor

import (
	"cmp"
	"fmt"
	"log/slog"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"nswatcher/agent/executor/template"
	"nswatcher/internal/api/names"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/api/slots"
)

// nudgeAnnotation on a Deployment has the time at which it was last made to try again to create its pods.
const nudgeAnnotation = names.AnnotationPrefix + "retried"

// ImageFault returns the image that keeps a pod from starting, if there is one.
func ImageFault(pod *corev1.Pod) (image string, found bool) {
	for _, c := range pod.Status.ContainerStatuses {
		if c.State.Waiting != nil && strings.Contains(c.State.Waiting.Reason, "Image") {
			return c.Image, true
		}
	}
	return "", false
}

// whyNoPod says why a Deployment will not get a ready pod by itself. coming are its pods that are not ready.
// owner is the Function or the Environment that it is for. A pod that waits for a node may yet get one, so that is no cause.
func (f *function) whyNoPod(owner types.UID, name string, coming []*corev1.Pod) (cause *slots.Cause) {
	for _, pod := range coming {
		if cause = f.faultOf(pod); cause == nil {
			return nil
		}
	}
	if cause = cmp.Or(f.unwritten[owner], cause); cause != nil {
		return cause
	}
	deployment, found := f.Deployments.Get(f.namespace, name)
	if !found || len(deployment.Status.Conditions) == 0 {
		return nil
	}
	f.writer.nudge(name)
	return causef(reasons.PodsRefused, "Function %s cannot get a pod: %s.", f.id.Name, quote(deployment.Status.Conditions[0].Message))
}

func (f *function) faultOf(pod *corev1.Pod) *slots.Cause {
	if image, found := ImageFault(pod); found {
		return causef(reasons.ImageNotPulled, "Function %s cannot get a pod: image %s cannot be pulled. Check its name and the pull secrets.", f.id.Name, image)
	}
	for _, c := range pod.Status.ContainerStatuses {
		waiting, ended := cmp.Or(c.State.Waiting, &corev1.ContainerStateWaiting{}), c.LastTerminationState.Terminated
		switch {
		case strings.HasPrefix(waiting.Reason, "CreateContainer"):
			return causef(reasons.PodsRefused, "Function %s cannot get a pod: container %s cannot be created: %s.", f.id.Name, c.Name, quote(waiting.Message))
		case waiting.Reason != "CrashLoopBackOff" || ended == nil:
		case c.Name == template.FetcherContainer && !isPooled(pod):
			return causef(reasons.FunctionNotLoaded, "Function %s did not start: %s.", f.id.Name, ended.Message)
		default:
			return causef(reasons.RuntimeExited, "Function %s cannot get a pod: container %s keeps exiting with code %d (%s). See: kubectl logs -n %s %s -c %s.",
				f.id.Name, c.Name, ended.ExitCode, ended.Reason, f.namespace, pod.Name, c.Name)
		}
	}
	return nil
}

// nudge has a ReplicaSet try again now. By itself it backs off for minutes, also when the quota has room again.
// Kubernetes copies a Deployment's annotations to its ReplicaSet.
func (w *writer) nudge(deployment string) {
	if !w.nudges.Allow() {
		return
	}
	go func() {
		patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, nudgeAnnotation, time.Now().UTC().Format(time.RFC3339))
		if _, err := w.Client.AppsV1().Deployments(w.namespace).Patch(w.ctx, deployment, types.MergePatchType, patch, patchOptions); err != nil {
			slog.Debug("cannot have a Deployment try again", "namespace", w.namespace, "deployment", deployment, "error", err)
		}
	}()
}
