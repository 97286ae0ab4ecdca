// Package builds does what Fission's builder manager leaves undone in managed namespaces. It asks for a build when a
// source changes or a build was interrupted, reports failed builds, counts build time, and removes idle builders.
// Package worker calls it, and runs the builder manager itself as a shard.
package builds

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"nswatcher/internal/api/names"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
	"nswatcher/internal/mirror"
	"nswatcher/internal/report"
	"nswatcher/queue"
)

const (
	// Linger is how long builders and their shard stay after the last build, for the next edit of a developer.
	Linger = time.Minute
	// maxLogBytes is how much of a failed build's log goes into its Event.
	maxLogBytes = 700
	// bindingPause is the wait for the builder manager's RoleBinding, which a namespace gets with its first builder or build.
	bindingPause = 5 * time.Second
)

// Dependencies are what a Keeper works with.
type Dependencies struct {
	Client   kubernetes.Interface
	Config   *rest.Config
	Reporter report.Reporter
	Queue    *queue.Queue
	Metrics  prometheus.Registerer
}

// Keeper looks after the builds of all managed namespaces. Only one goroutine at a time may work on each.
type Keeper struct {
	Dependencies
	// The caller runs these two watches.
	Packages     fission.PackageWatch
	Environments *mirror.Mirror[*fission.Environment]

	packages *rest.RESTClient
	running  *tracker
	warnings report.Warnings
	// mayHaveBuilders holds what this process knows of each namespace, which saves it a watch of Deployments.
	mayHaveBuilders sync.Map
}

// New makes a Keeper.
func New(d Dependencies) (_ *Keeper, err error) {
	k := &Keeper{Dependencies: d, running: newTracker(d.Queue.Add), warnings: report.Warnings{Reporter: d.Reporter, Remind: d.Queue.AddAfter}}
	if k.Packages, err = fission.WatchPackagesWith(d.Config, trimPackage); err != nil {
		return nil, err
	}
	if k.Environments, err = fission.Environments.Mirror(d.Config); err != nil {
		return nil, err
	}
	if k.packages, err = fission.Packages.Client(d.Config); err != nil {
		return nil, err
	}
	return k, d.Metrics.Register(k.running)
}

func trimPackage(p *fission.Package) {
	text, log := p.Annotations[stampAnnotation], p.Status.BuildLog
	p.Labels, p.Annotations, p.OwnerReferences, p.Status.BuildLog = nil, nil, nil, ""
	if text != "" {
		p.Annotations = map[string]string{stampAnnotation: text}
	}
	if p.Status.Build == fission.BuildFailed {
		p.Status.BuildLog = strings.Clone(strings.ToValidUTF8(log[max(0, len(log)-maxLogBytes):], ""))
	}
}

// HasWork reports whether the namespace has anything for a Keeper to look after.
func (k *Keeper) HasWork(namespace string) bool {
	for _, p := range k.Packages.In(namespace) {
		if p.Status.Build != fission.BuildNone && p.Status.Build != fission.BuildSucceeded {
			return true
		}
	}
	return k.hasBuilder(namespace)
}

// Reconcile is for a managed namespace. Call it after the namespace's shard has been started or stopped.
func (k *Keeper) Reconcile(ctx context.Context, namespace string, isShardRunning bool) error {
	k.running.open(namespace)
	var errs []error
	var failures []report.Warning
	for _, p := range k.Packages.In(namespace) {
		environment, found := k.Environments.Get(namespace, p.Spec.Environment.Name)
		canBuild := found && p.Spec.Environment.Namespace == namespace && environment.Spec.HasBuilder()
		if next, isNeeded := decide(p, k.running.has(namespace, stampOn(p).Run), canBuild); isNeeded {
			errs = append(errs, k.apply(ctx, p, next))
		} else if p.Status.Build == fission.BuildFailed {
			failures = append(failures, report.Warning{About: *fission.Packages.Reference(p), Reason: reasons.BuildFailed, Message: fmt.Sprintf(
				"The build failed. For its whole log, run: fission package info --name %s. It ends with: %s", p.Name, strings.TrimSpace(p.Status.BuildLog))})
		}
	}
	k.warnings.Set(ctx, namespace, failures...)
	errs = append(errs, k.removeIdleBuilders(ctx, namespace, isShardRunning))
	return errors.Join(errs...)
}

// Release is for a namespace that is not managed, or not by this pod. The count of its build time stays unless it is gone.
func (k *Keeper) Release(ctx context.Context, namespace string, isGone bool) {
	k.warnings.Set(ctx, namespace)
	k.mayHaveBuilders.Delete(namespace)
	if isGone {
		k.running.forget(namespace)
	}
}

// apply patches only the version of the Package that the change was decided for.
func (k *Keeper) apply(ctx context.Context, p *fission.Package, next change) error {
	type status struct {
		Build   string      `json:"buildstatus"`
		Log     string      `json:"buildlog"`
		Updated metav1.Time `json:"lastUpdateTimestamp"`
	}
	var patch struct {
		Metadata struct {
			ResourceVersion string            `json:"resourceVersion"`
			Annotations     map[string]string `json:"annotations"`
		} `json:"metadata"`
		Status *status `json:"status,omitempty"`
	}
	patch.Metadata.ResourceVersion, patch.Metadata.Annotations = p.ResourceVersion, map[string]string{stampAnnotation: next.stamp.String()}
	if next.status != "" {
		patch.Status = &status{Build: next.status, Log: next.why, Updated: metav1.Now()}
	}
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	err = k.packages.Patch(types.MergePatchType).Namespace(p.Namespace).Resource(fission.Packages.Resource).Name(p.Name).
		Param("fieldManager", names.Sidecar(fission.BuilderMgr.Name)).Body(body).Do(ctx).Error()
	switch {
	case apierrors.IsConflict(err) || apierrors.IsNotFound(err):
		return nil // The watch brings the newer state.
	case err != nil:
		return fmt.Errorf("updating the build of Package %s: %w", p.Name, err)
	case next.status == fission.BuildPending:
		k.Reporter.Normal(ctx, fission.Packages.Reference(p), reasons.BuildRequested, next.why)
	}
	return nil
}
