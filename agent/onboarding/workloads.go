package onboarding

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"nswatcher/agent/executor"
	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/names"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
	"nswatcher/internal/mirror"
	"nswatcher/internal/report"
)

// workloads are the pods and Deployments that Fission creates, in all namespaces.
type workloads struct {
	executor.Watches
	client      kubernetes.Interface
	builderPods *mirror.Mirror[*corev1.Pod]
}

func watchWorkloads(d Dependencies) workloads {
	builderPods := mirror.New(mirror.Select(d.Client.CoreV1().RESTClient(), "pods", "", fission.BuilderSelector, ""), &corev1.Pod{}, executor.TrimPod)
	d.Tasks.Watch(builderPods)
	watches := d.Executor.Watches
	watches.Functions.OnNamespaceChange(d.Queue.Add)
	watches.Environments.OnNamespaceChange(d.Queue.Add)
	watches.Packages.OnNamespaceChange(d.Queue.Add)
	watches.Deployments.OnNamespaceChange(d.Queue.Add)
	watches.Pods.OnNamespaceChange(d.Queue.Add)
	return workloads{Watches: watches, client: d.Client, builderPods: builderPods}
}

// conditions returns one condition while a function pod cannot be created or its image cannot be pulled. The
// condition keeps the namespace from being Ready only if no other function can answer.
func (w workloads) conditions(namespace *corev1.Namespace) (_ []condition.Condition, somePodsWork bool) {
	var found []condition.Condition
	for _, deployment := range w.Deployments.In(namespace.Name) {
		for _, failure := range deployment.Status.Conditions {
			found = append(found, condition.False(condition.Workloads, reasons.PodsRefused, fmt.Sprintf(
				"Deployment %s cannot create its pods: %s. See: nswatcher check %s.", deployment.Name, failure.Message, namespace.Name)))
		}
	}
	for _, pod := range w.Pods.In(namespace.Name) {
		if image, isMissing := executor.ImageFault(pod); isMissing && pod.DeletionTimestamp == nil {
			found = append(found, condition.False(condition.Workloads, reasons.ImageNotPulled, fmt.Sprintf(
				"Image %s cannot be pulled. Check its name; for a private one set the Environment's imagepullsecret, or accounts.imagePullSecrets.", image)))
		}
	}
	if len(found) == 0 {
		return nil, false
	}
	first := slices.MinFunc(found, func(a, b condition.Condition) int { return cmp.Compare(a.Message, b.Message) })
	if somePodsWork = w.anyUnaffected(namespace.Name); somePodsWork {
		first.Message = "Only some of this namespace's function pods are affected. " + first.Message
	}
	return []condition.Condition{first}, somePodsWork
}

// anyUnaffected looks for a pod that has its images, or a function at scale zero, which a call would wake.
func (w workloads) anyUnaffected(namespace string) bool {
	hasImages := func(pod *corev1.Pod) bool {
		_, isMissing := executor.ImageFault(pod)
		return pod.DeletionTimestamp == nil && !isMissing
	}
	sleeps := func(d *appsv1.Deployment) bool {
		return ptr.Deref(d.Spec.Replicas, 1) == 0 && len(d.Status.Conditions) == 0
	}
	return slices.ContainsFunc(w.Pods.In(namespace), hasImages) || slices.ContainsFunc(w.Deployments.In(namespace), sleeps)
}

// hasPods reports whether the namespace has function pods, or should have.
func (w workloads) hasPods(namespace string) bool {
	return slices.ContainsFunc(w.Pods.In(namespace), func(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil }) ||
		slices.ContainsFunc(w.Deployments.In(namespace), func(d *appsv1.Deployment) bool { return ptr.Deref(d.Spec.Replicas, 1) > 0 })
}

// remove deletes what Fission's executor and builder manager made in a namespace.
func (w workloads) remove(ctx context.Context, namespace string) error {
	core, apps := w.client.CoreV1().RESTClient(), w.client.AppsV1().RESTClient()
	for _, kind := range []struct {
		client             rest.Interface
		resource, selector string
	}{
		{w.client.AutoscalingV2().RESTClient(), "horizontalpodautoscalers", fission.FunctionSelector},
		{apps, "deployments", fission.FunctionSelector},
		{apps, "deployments", fission.BuilderSelector},
		{core, "services", fission.FunctionSelector},
		{core, "services", fission.BuilderSelector},
		{core, "pods", fission.FunctionSelector},
	} {
		list, err := kind.client.Get().Namespace(namespace).Resource(kind.resource).Param("labelSelector", kind.selector).Do(ctx).Get()
		if err == nil {
			err = meta.EachListItem(list, func(item runtime.Object) error {
				name, _ := meta.NewAccessor().Name(item)
				return ignoreGone(kind.client.Delete().Namespace(namespace).Resource(kind.resource).Name(name).Do(ctx).Error())
			})
		}
		if err != nil {
			return fmt.Errorf("deleting %s: %w", kind.resource, err)
		}
	}
	return nil
}

// replacePodsOf deletes the pods whose token belongs to a deleted ServiceAccount, because the kubelet would not renew it
// for most of an hour. Those are the pods that use one of newAccounts or are older than their ServiceAccount. A pod that
// has left its pool is kept: it has no owner to replace it, and no longer needs its token.
func (r *role) replacePodsOf(ctx context.Context, namespace *corev1.Namespace, newAccounts []string) {
	replaced := 0
	for _, pod := range slices.Concat(r.workloads.Pods.In(namespace.Name), r.workloads.builderPods.In(namespace.Name)) {
		account := pod.Spec.ServiceAccountName
		if pod.DeletionTimestamp != nil || len(pod.OwnerReferences) == 0 || (account != names.FetcherAccount && account != names.BuilderAccount) {
			continue
		}
		if !slices.Contains(newAccounts, account) && !pod.CreationTimestamp.Time.Before(r.backend.AccountCreated(namespace.Name, account)) {
			continue
		}
		err := r.Client.CoreV1().Pods(namespace.Name).Delete(ctx, pod.Name, *metav1.NewPreconditionDeleteOptions(string(pod.UID)))
		if err == nil {
			replaced++
		} else if ignoreGone(err) != nil {
			slog.WarnContext(ctx, "cannot replace a pod whose ServiceAccount token is invalid", "namespace", namespace.Name, "pod", pod.Name, "error", err)
		}
	}
	if replaced > 0 {
		r.Reporter.Normal(ctx, report.About(namespace), reasons.PodsReplaced, fmt.Sprintf("Replaced %d pods whose ServiceAccount had been deleted.", replaced))
	}
}

func ignoreGone(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
