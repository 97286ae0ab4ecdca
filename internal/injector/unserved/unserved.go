// Package unserved records Warnings for objects in managed namespaces that need a Fission component that is not
// installed or is scaled to zero. Such a component has no sidecar to report this, so it runs in the leading injector.
package unserved

import (
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"

	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
	"nswatcher/internal/lifecycle"
	"nswatcher/internal/report"
	"nswatcher/queue"
)

// kedaInterval is how often to poll for KEDA, because no watch here sees it being installed or removed.
const kedaInterval = time.Minute

// Reviewer is the controller. Set the exported fields, and call Register before the caches run.
type Reviewer struct {
	Client     kubernetes.Interface
	Namespaces *lifecycle.Namespaces
	Install    fission.Install
	// Needs leave out Packages, because the Warning goes on their Environment.
	Needs    []fission.NeedWatch
	Reporter report.Reporter
	IsLeader func() bool

	work     *queue.Queue
	warnings report.Warnings
}

// Register adds the Reviewer's handlers to the caches.
func (r *Reviewer) Register() {
	r.work = queue.New("unserved")
	// The delay lets an upgrade of Fission create the component that an object in the same commit needs.
	r.warnings = report.Warnings{Reporter: r.Reporter, Delay: time.Second, Remind: r.work.AddAfter}
	r.Namespaces.OnChange(r.work.Add)
	for _, watch := range r.Needs {
		watch.OnNamespaceChange(r.work.Add)
	}
	r.Install.OnChange(func(before, after *appsv1.Deployment) {
		if before == nil || after == nil || before.Generation != after.Generation {
			for _, name := range r.Namespaces.Names() {
				r.work.Add(name)
			}
		}
	})
}

// Run records the Warnings until ctx ends. Install must be synced, or they would be false.
func (r *Reviewer) Run(ctx context.Context) { r.work.Run(ctx, 1, r.review) }

func (r *Reviewer) review(ctx context.Context, item queue.Item) error {
	var needs []fission.Need
	if _, phase := r.Namespaces.Get(item.Name); phase.IsActive() && r.IsLeader() {
		needs = fission.NeedsIn(r.Needs, item.Name)
	}
	usesKEDA := fission.IsNeeded(needs, fission.KEDA)
	if usesKEDA {
		r.work.AddAfter(item.Name, kedaInterval)
	}
	installed := newInstallation(r.Install.All(), usesKEDA && r.lacksKEDA(ctx))
	var current []report.Warning
	for _, need := range needs {
		if why := installed.whyNoneCanServe(need.ServedBy); why != "" {
			current = append(current, report.Warning{About: *need.Object, Reason: reasons.NotServed, Message: fmt.Sprintf("Nothing will serve this %s. %s", need.Object.Kind, why)})
		}
	}
	r.warnings.Set(ctx, item.Name, current...)
	return nil
}

// lacksKEDA is true only when the API server says so. Fission's own KEDA component is installed
// by default, and KEDA itself is not.
func (r *Reviewer) lacksKEDA(ctx context.Context) bool {
	return apierrors.IsNotFound(r.Client.Discovery().RESTClient().Get().AbsPath("/apis/keda.sh/v1alpha1").Timeout(10 * time.Second).Do(ctx).Error())
}
