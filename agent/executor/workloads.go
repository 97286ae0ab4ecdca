package executor

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"nswatcher/agent/sidecar"
	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/names"
	"nswatcher/internal/mirror"
	"nswatcher/internal/report"
)

// These selectors match the objects that Fission's executor and builder manager create.
const (
	functionSelector = "executorType in (poolmgr,newdeploy,container)"
	builderSelector  = "owner=buildermgr,envName"
)

// workloads caches the pods and Deployments that Fission creates, in all namespaces.
type workloads struct {
	client       kubernetes.Interface
	deployments  *mirror.Mirror[*appsv1.Deployment]
	functionPods *mirror.Mirror[*corev1.Pod]
	builderPods  *mirror.Mirror[*corev1.Pod]
}

func watchWorkloads(s *sidecar.Sidecar) workloads {
	w := watchFunctionWorkloads(s)
	w.builderPods = mirror.New(mirror.Select(s.Client.CoreV1().RESTClient(), "pods", "", builderSelector, ""), &corev1.Pod{}, trimPod)
	s.Watch(w.builderPods)
	return w
}

// watchFunctionWorkloads leaves builderPods nil.
func watchFunctionWorkloads(s *sidecar.Sidecar) workloads {
	w := workloads{
		client:       s.Client,
		deployments:  mirror.New(mirror.Select(s.Client.AppsV1().RESTClient(), "deployments", "", functionSelector, ""), &appsv1.Deployment{}, trimDeployment),
		functionPods: mirror.New(mirror.Select(s.Client.CoreV1().RESTClient(), "pods", "", functionSelector, ""), &corev1.Pod{}, trimPod),
	}
	w.deployments.OnNamespaceChange(s.Queue.Add)
	w.functionPods.OnNamespaceChange(s.Queue.Add)
	s.Watch(w.deployments, w.functionPods)
	return w
}

func trimDeployment(d *appsv1.Deployment) {
	d.Labels, d.Annotations, d.OwnerReferences = nil, nil, nil
	d.Spec = appsv1.DeploymentSpec{Replicas: d.Spec.Replicas}
	d.Status.Conditions = slices.DeleteFunc(d.Status.Conditions, func(c appsv1.DeploymentCondition) bool {
		return c.Type != appsv1.DeploymentReplicaFailure || c.Status != corev1.ConditionTrue
	})
}

func trimPod(pod *corev1.Pod) {
	pod.Labels, pod.Annotations = nil, nil
	pod.Spec = corev1.PodSpec{ServiceAccountName: pod.Spec.ServiceAccountName}
	pod.Status = corev1.PodStatus{ContainerStatuses: slices.DeleteFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses),
		func(c corev1.ContainerStatus) bool {
			return c.State.Waiting == nil || !strings.Contains(c.State.Waiting.Reason, "Image")
		})}
}

// exist reports whether the namespace has function pods, or should have.
func (w workloads) exist(namespace string) bool {
	return slices.ContainsFunc(w.functionPods.In(namespace), func(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil }) ||
		slices.ContainsFunc(w.deployments.In(namespace), func(d *appsv1.Deployment) bool { return ptr.Deref(d.Spec.Replicas, 1) > 0 })
}

func isPool(deployment string) bool { return strings.HasPrefix(deployment, "poolmgr-") }

// servingReplicas is the scale of a newdeploy or container function's Deployment, or zero if it has no available pod.
func (w workloads) servingReplicas(namespace, deployment string) int32 {
	d, found := w.deployments.Get(namespace, deployment)
	if !found || isPool(deployment) || d.Status.AvailableReplicas == 0 {
		return 0
	}
	return ptr.Deref(d.Spec.Replicas, 1)
}

// conditions returns one condition while a function pod cannot be created or its image cannot be pulled. The
// condition keeps the namespace from being Ready only if no other function can answer.
func (w workloads) conditions(namespace *corev1.Namespace) []condition.Condition {
	var found []condition.Condition
	for _, deployment := range w.deployments.In(namespace.Name) {
		for _, failure := range deployment.Status.Conditions {
			found = append(found, condition.False(condition.Workloads, ReasonPodsRefused, fmt.Sprintf(
				"Deployment %s cannot create its pods: %s. See: nswatcher check %s.", deployment.Name, failure.Message, namespace.Name)))
		}
	}
	for _, pod := range w.functionPods.In(namespace.Name) {
		for _, container := range pod.Status.ContainerStatuses {
			if pod.DeletionTimestamp == nil {
				found = append(found, condition.False(condition.Workloads, ReasonImageNotPulled, fmt.Sprintf(
					"Image %s cannot be pulled. Check its name; for a private one set the Environment's imagepullsecret, or accounts.imagePullSecrets.", container.Image)))
			}
		}
	}
	if len(found) == 0 {
		return nil
	}
	first := slices.MinFunc(found, func(a, b condition.Condition) int { return cmp.Compare(a.Message, b.Message) })
	if w.anyUnaffected(namespace.Name) {
		first = condition.Partial(first)
	}
	return []condition.Condition{first}
}

// anyUnaffected looks for a pod that has its images, or a function at scale zero, which a call would wake.
func (w workloads) anyUnaffected(namespace string) bool {
	hasImages := func(pod *corev1.Pod) bool {
		return pod.DeletionTimestamp == nil && len(pod.Status.ContainerStatuses) == 0
	}
	sleeps := func(d *appsv1.Deployment) bool {
		return ptr.Deref(d.Spec.Replicas, 1) == 0 && len(d.Status.Conditions) == 0
	}
	return slices.ContainsFunc(w.functionPods.In(namespace), hasImages) || slices.ContainsFunc(w.deployments.In(namespace), sleeps)
}

// remove deletes what Fission's executor and builder manager made in a namespace.
func (w workloads) remove(ctx context.Context, namespace string) error {
	core, apps := w.client.CoreV1().RESTClient(), w.client.AppsV1().RESTClient()
	for _, kind := range []struct {
		client             rest.Interface
		resource, selector string
	}{
		{w.client.AutoscalingV2().RESTClient(), "horizontalpodautoscalers", functionSelector},
		{apps, "deployments", functionSelector},
		{apps, "deployments", builderSelector},
		{core, "services", functionSelector},
		{core, "services", builderSelector},
		{core, "pods", functionSelector},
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
	for _, pod := range slices.Concat(r.workloads.functionPods.In(namespace.Name), r.workloads.builderPods.In(namespace.Name)) {
		account := pod.Spec.ServiceAccountName
		if pod.DeletionTimestamp != nil || len(pod.OwnerReferences) == 0 || (account != names.FetcherAccount && account != names.BuilderAccount) {
			continue
		}
		if !slices.Contains(newAccounts, account) && !pod.CreationTimestamp.Time.Before(r.provisioner.AccountCreated(namespace.Name, account)) {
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
		r.Reporter.Normal(ctx, report.About(namespace), ReasonPodsReplaced, fmt.Sprintf("Replaced %d pods whose ServiceAccount had been deleted.", replaced))
	}
}

func ignoreGone(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
