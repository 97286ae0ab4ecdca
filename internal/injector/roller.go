package injector

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"nswatcher/internal/api/names"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
	"nswatcher/internal/injection"
	"nswatcher/internal/report"
)

// replicaSelector finds the injector's own pods.
var replicaSelector = names.InjectorLabels().String()

// roller restarts the Fission workloads whose pods have a missing or stale sidecar.
type roller struct {
	client    kubernetes.Interface
	namespace string
	config    injection.Config
	// document is the JSON that config was parsed from. It is compared with that of the other replicas.
	document string
	reporter report.Reporter
	refusals *refusals
	warnings *report.Warnings
}

func (r roller) sync(ctx context.Context) error {
	workloads, err := listWorkloads(ctx, r.client, r.namespace)
	if err != nil {
		return fmt.Errorf("listing Fission's workloads: %w", err)
	}
	for _, w := range workloads {
		// Another replica may have rolled a workload that was refused here.
		if w.hasSidecar() && !r.outdated(w) {
			r.refusals.clear(ctx, w.component)
		}
	}
	if err := releasePrunerSetting(ctx, r.client, workloads); err != nil {
		return err
	}
	// New routers hold their calls until a new executor is there, but old routers would fail theirs.
	hasOldRouters := slices.ContainsFunc(workloads, func(w *workload) bool {
		return slices.ContainsFunc(w.pods, func(pod *corev1.Pod) bool { return injection.CallsExecutorShards(pod) && !isOverdue(pod) })
	})
	workloads = slices.DeleteFunc(workloads, func(w *workload) bool { return !r.outdated(w) || (w.component == fission.Executor && hasOldRouters) })
	if workloads = r.spareArchives(ctx, workloads); len(workloads) == 0 {
		return nil
	}
	installID, err := r.installID(ctx)
	if err != nil || installID == "" {
		return err
	}
	var errs []error
	for _, w := range workloads {
		// A workload is rolled once for each stamp.
		stamp := r.config.ShapeOf(w.component) + "/" + installID
		refusal := r.checkAdmission(ctx, w, stamp)
		if w.Spec.Template.Annotations[rolledAnnotation] == stamp {
			// A refusal must not hold this up: the new pod that waits may be what has filled a quota.
			errs = append(errs, refusal, r.unblockRollout(ctx, w))
			continue
		}
		if refusal != nil {
			errs = append(errs, refusal)
			continue
		}
		if err := w.roll(ctx, r.client, stamp, unpinPruner); err != nil {
			errs = append(errs, err)
			continue
		}
		r.reporter.Normal(ctx, w.reference(), reasons.RolledForInjection, "Replacing the pods, whose nswatcher sidecar is missing or out of date")
	}
	return errors.Join(errs...)
}

// spareArchives leaves out a storage service whose archives would end with its pod.
func (r roller) spareArchives(ctx context.Context, outdated []*workload) []*workload {
	var current []report.Warning
	outdated = slices.DeleteFunc(outdated, func(w *workload) bool {
		if w.holdsArchives() {
			current = append(current, report.Warning{About: *w.reference(), Reason: reasons.ArchivesNotPersistent,
				Message: "The pod's sidecar is missing or out of date, but replacing the pod would delete every archive. To fix this, " + fission.PersistenceFix + "."})
		}
		return w.holdsArchives()
	})
	r.warnings.Set(ctx, fission.Storage.Name, current...)
	return outdated
}

func (r roller) unblockRollout(ctx context.Context, w *workload) error {
	stopped, err := w.releaseVolume(ctx, r.client)
	if stopped != "" {
		r.reporter.Normal(ctx, w.reference(), reasons.VolumeReleased, fmt.Sprintf("Stopping pod %s, because its replacement cannot start while it holds the volume", stopped))
	}
	return err
}

func (r roller) outdated(w *workload) bool {
	return r.config.StateOf(injection.PodOf(&w.Spec.Template)) != injection.OptedOut &&
		slices.ContainsFunc(w.pods, func(pod *corev1.Pod) bool {
			return pod.DeletionTimestamp == nil && r.config.StateOf(pod).Outdated()
		})
}

// installID returns the webhook configuration's UID, which identifies this install. It returns "" until one
// replica is ready and all have this configuration, because any of them may inject a new pod.
func (r roller) installID(ctx context.Context) (string, error) {
	replicas, err := r.client.CoreV1().Pods(r.namespace).List(ctx, metav1.ListOptions{LabelSelector: replicaSelector})
	if err != nil {
		return "", fmt.Errorf("listing the injector's pods: %w", err)
	}
	serving := false
	for i := range replicas.Items {
		replica := &replicas.Items[i]
		if fission.HasEnded(replica) || isOverdue(replica) {
			continue
		}
		if !r.sameConfig(replica) {
			return "", nil
		}
		serving = serving || fission.IsPodReady(replica)
	}
	if !serving {
		return "", nil
	}
	configuration, err := r.client.AdmissionregistrationV1().MutatingWebhookConfigurations().Get(ctx, names.Injector, metav1.GetOptions{})
	if err != nil {
		return "", fmt.Errorf("reading the webhook's configuration: %w", err)
	}
	return string(configuration.UID), nil
}

func (r roller) sameConfig(replica *corev1.Pod) bool {
	return slices.ContainsFunc(replica.Spec.Containers, func(c corev1.Container) bool {
		return fission.ContainerEnv(&c)(configEnv) == r.document
	})
}

// isOverdue is true for a pod that has outlasted its grace period, and so is on a lost node.
func isOverdue(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp != nil && pod.DeletionTimestamp.Time.Before(time.Now())
}
