// Package unserved emits Warning Events for objects in managed namespaces that need a Fission component
// that is not installed or is scaled to zero. Such a component has no sidecar to report this, so the
// leading injector calls Run. The sidecars also use the Warnings type for their own Events.
package unserved

import (
	"context"
	"fmt"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"nswatcher/agent/worker/demand"
	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
	"nswatcher/internal/mirror"
	"nswatcher/internal/report"
	"nswatcher/internal/settings"
)

const (
	// debounce batches a burst of changes into one review.
	debounce = time.Second
	// recheckInterval is how often to poll for KEDA, because no watch here sees it being installed or removed.
	recheckInterval = time.Minute
)

type reviewer struct {
	client      kubernetes.Interface
	namespaces  *mirror.Mirror[*corev1.Namespace]
	deployments *mirror.Mirror[*appsv1.Deployment]
	objects     []demand.Watch
	warnings    Warnings
	changed     chan struct{}
}

// Run emits the Warnings until ctx ends.
func Run(ctx context.Context, config *rest.Config, fissionNamespace string, s settings.Settings) error {
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return fmt.Errorf("making a client: %w", err)
	}
	r := &reviewer{
		client: client,
		namespaces: mirror.New(mirror.Select(client.CoreV1().RESTClient(), "namespaces", metav1.NamespaceAll, s.Selector, ""),
			&corev1.Namespace{}, func(n *corev1.Namespace) { n.Annotations, n.Status = nil, corev1.NamespaceStatus{} }),
		deployments: mirror.New(mirror.Select(client.AppsV1().RESTClient(), "deployments", fissionNamespace, fission.SvcLabel, ""),
			&appsv1.Deployment{}, func(d *appsv1.Deployment) { d.Spec.Template.Spec.Containers = nil }),
		warnings: Warnings{Reporter: report.NewReporter(ctx, client.CoreV1(), corev1.EventSource{Component: names.Product + "-injector"})},
		changed:  make(chan struct{}, 1),
	}
	// Packages are not watched, because the Warning goes on their Environment.
	for _, kind := range demand.WithoutPackages {
		objects, err := kind.Watch(config)
		if err != nil {
			return err
		}
		objects.OnNamespaceChange(r.requestReview)
		r.objects = append(r.objects, objects)
	}
	r.deployments.OnNamespaceChange(r.requestReview)
	r.namespaces.OnChange(func(before, after *corev1.Namespace) {
		if after == nil {
			r.warnings.Set(ctx, before.Name, nil)
		} else if before == nil {
			r.requestReview(after.Name)
		}
	})
	r.run(ctx)
	return nil
}

func (r *reviewer) requestReview(string) {
	select {
	case r.changed <- struct{}{}:
	default:
	}
}

func (r *reviewer) run(ctx context.Context) {
	var mirrors sync.WaitGroup
	defer mirrors.Wait()
	mirrors.Go(func() { r.namespaces.Run(ctx) })
	mirrors.Go(func() { r.deployments.Run(ctx) })
	for _, objects := range r.objects {
		mirrors.Go(func() { objects.Run(ctx) })
	}
	// Wait only for Deployments, without which Warnings would be false. Another unsynced kind only delays its own.
	if !cache.WaitForCacheSync(ctx.Done(), r.deployments.HasSynced) {
		return
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(debounce):
		}
		r.review(ctx)
		select {
		case <-ctx.Done():
		case <-r.changed:
		case <-time.After(recheckInterval):
		}
	}
}

func (r *reviewer) review(ctx context.Context) {
	installed := newInstallation(r.deployments.All(), r.lacksKEDA(ctx))
	for _, namespace := range r.namespaces.All() {
		if namespace.DeletionTimestamp != nil {
			continue
		}
		var active []Warning
		for _, objects := range r.objects {
			for _, need := range objects.Demands(namespace.Name) {
				if why := installed.whyNoneCanServe(need.ServedBy); why != "" {
					active = append(active, Warning{About: *need.Object, Message: fmt.Sprintf("Nothing will serve this %s. %s", need.Object.Kind, why)})
				}
			}
		}
		r.warnings.Set(ctx, namespace.Name, active)
	}
}

// lacksKEDA is true only when the API server says so. Fission's own KEDA component is installed
// by default, and KEDA itself is not.
func (r *reviewer) lacksKEDA(ctx context.Context) bool {
	return apierrors.IsNotFound(r.client.Discovery().RESTClient().Get().AbsPath("/apis/keda.sh/v1alpha1").Timeout(10 * time.Second).Do(ctx).Error())
}
