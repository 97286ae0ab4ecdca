package tenancy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	"nswatcher/agent/sidecar"
	"nswatcher/internal/api/condition"
	"nswatcher/internal/fission"
	"nswatcher/internal/lease"
	"nswatcher/internal/lifecycle"
	"nswatcher/internal/mirror"
	"nswatcher/queue"
)

// lastCallsDelay lets the calls that the router has accepted reach a pod, whose grace period then covers them.
const lastCallsDelay = 5 * time.Second

// Suspender scales a suspended namespace's pools, functions and builders to zero, and back afterwards.
// It deletes none of those Deployments, because Fission would create some again at once, and others never.
type Suspender struct {
	Client     kubernetes.Interface
	Namespaces *lifecycle.Namespaces
	Lease      *lease.Lease
	Packages   fission.PackageWatch
	// Deployments and Pods are those of pools and functions.
	Deployments *mirror.Mirror[*appsv1.Deployment]
	Pods        *mirror.Mirror[*corev1.Pod]

	builders *mirror.Mirror[*appsv1.Deployment]
	work     *queue.Queue
}

// Start registers the Suspender's watch and its workers.
func (s *Suspender) Start(tasks *sidecar.Tasks) {
	s.work = queue.New("suspensions")
	s.builders = mirror.New(mirror.Select(s.Client.AppsV1().RESTClient(), "deployments", "", fission.BuilderSelector, ""), &appsv1.Deployment{}, func(d *appsv1.Deployment) {
		d.Spec, d.Status = appsv1.DeploymentSpec{Replicas: d.Spec.Replicas}, appsv1.DeploymentStatus{}
	})
	s.Namespaces.OnChange(s.work.Add)
	s.Packages.OnNamespaceChange(s.work.Add)
	s.Deployments.OnNamespaceChange(s.work.Add)
	s.Pods.OnNamespaceChange(s.work.Add)
	s.builders.OnNamespaceChange(s.work.Add)
	tasks.WatchInBackground(s.builders)
	tasks.Go(func(ctx context.Context) error {
		mirror.AwaitSync(ctx, s.Packages, s.Deployments, s.Pods, s.builders)
		s.work.Run(ctx, 4, s.reconcile)
		return nil
	})
}

func (s *Suspender) reconcile(ctx context.Context, item queue.Item) error {
	namespace, phase := s.Namespaces.Get(item.Name)
	switch {
	case namespace == nil || !s.Lease.IsLeader():
		return nil
	case !s.Namespaces.Tenant(item.Name).Suspended || (phase != lifecycle.Managed && !phase.IsOffboarding()):
		return s.resume(ctx, item.Name)
	case !condition.IsSuspended(namespace):
		return nil // The router still takes its calls, or it is being offboarded.
	}
	if left := lastCallsDelay - time.Since(condition.Find(namespace, condition.Routed).LastTransitionTime.Time); left > 0 {
		s.work.AddAfter(item.Name, left)
		return nil
	}
	return s.suspend(ctx, item.Name)
}

func (s *Suspender) suspend(ctx context.Context, namespace string) error {
	deployments := s.Deployments.In(namespace)
	// A build that has not begun waits for its builder, but a running one would fail.
	if !slices.ContainsFunc(s.Packages.In(namespace), func(p *fission.Package) bool { return p.Status.Build == fission.BuildRunning }) {
		deployments = slices.Concat(deployments, s.builders.In(namespace))
	}
	var errs []error
	for _, d := range deployments {
		if replicas := ptr.Deref(d.Spec.Replicas, 1); replicas > 0 {
			errs = append(errs, s.scale(ctx, d, 0, fmt.Sprintf(`"%d"`, replicas)))
		}
	}
	for _, pod := range s.Pods.In(namespace) {
		hasLeftItsPool := pod.Labels[fission.ExecutorTypeLabel] == fission.PoolExecutor && pod.Labels[fission.FunctionUIDLabel] != ""
		if hasLeftItsPool && pod.DeletionTimestamp == nil {
			errs = append(errs, ignoreStale(s.Client.CoreV1().Pods(namespace).Delete(ctx, pod.Name, *metav1.NewPreconditionDeleteOptions(string(pod.UID)))))
		}
	}
	return errors.Join(errs...)
}

func (s *Suspender) resume(ctx context.Context, namespace string) error {
	var errs []error
	for _, d := range slices.Concat(s.Deployments.In(namespace), s.builders.In(namespace)) {
		if metav1.HasLabel(d.ObjectMeta, fission.SuspendedReplicasLabel) {
			errs = append(errs, s.scale(ctx, d, fission.ResumedReplicas(d), "null"))
		}
	}
	return errors.Join(errs...)
}

// scale takes the label's value as JSON.
func (s *Suspender) scale(ctx context.Context, d *appsv1.Deployment, replicas int32, label string) error {
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q,"labels":{%q:%s}},"spec":{"replicas":%d}}`, d.ResourceVersion, fission.SuspendedReplicasLabel, label, replicas)
	_, err := s.Client.AppsV1().Deployments(d.Namespace).Patch(ctx, d.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	return ignoreStale(err)
}

// ignoreStale drops the errors that a later watch event follows, which starts another reconcile.
func ignoreStale(err error) error {
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}
