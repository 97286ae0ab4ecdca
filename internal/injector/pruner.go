package injector

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
	"nswatcher/internal/injection"
)

// pinnedAnnotation, on the storage service's Deployment, holds the value that PRUNE_ENABLED had before an uninstall.
const pinnedAnnotation = names.AnnotationPrefix + "pruner-was"

// prunerUnpinned reports whether the workload's template would run Fission's pruner without injection.
func (w *workload) prunerUnpinned() bool {
	return w.component == fission.Storage && fission.ContainerEnv(w.container())(injection.PrunerEnv) != "false"
}

// pinPruner turns Fission's pruner off in the pod template, so that it stays off after the webhook is removed.
func pinPruner(w *workload) {
	if !w.prunerUnpinned() {
		return
	}
	was := fission.ContainerEnv(w.container())(injection.PrunerEnv)
	metav1.SetMetaDataAnnotation(&w.ObjectMeta, pinnedAnnotation, cmp.Or(was, "true"))
	setPruner(w.container(), "false")
}

// unpinPruner undoes pinPruner after a reinstall, so that the Deployment follows Fission's values again.
// Fission's chart sets PRUNE_INTERVAL only while its pruner is enabled. If it is missing, the user
// has since disabled the pruner in Fission's values, so it stays off.
func unpinPruner(w *workload) {
	was, pinned := w.Annotations[pinnedAnnotation]
	if !pinned {
		return
	}
	delete(w.Annotations, pinnedAnnotation)
	if fission.ContainerEnv(w.container())("PRUNE_INTERVAL") != "" {
		setPruner(w.container(), was)
	}
}

func (w *workload) container() *corev1.Container {
	_, container := injection.FissionContainerOf(injection.PodOf(&w.Spec.Template))
	return container
}

func setPruner(container *corev1.Container, value string) {
	variable := corev1.EnvVar{Name: injection.PrunerEnv, Value: value}
	if i := slices.IndexFunc(container.Env, func(v corev1.EnvVar) bool { return v.Name == variable.Name }); i >= 0 {
		container.Env[i] = variable
	} else {
		container.Env = append(container.Env, variable)
	}
}

// holdsArchives reports whether a rollout would delete archives.
func (w *workload) holdsArchives() bool {
	return slices.ContainsFunc(w.pods, func(pod *corev1.Pod) bool {
		return pod.DeletionTimestamp == nil && pod.Status.Phase == corev1.PodRunning && fission.KeepsArchivesInPod(pod)
	})
}

// releasePrunerSetting gives up the ownership of PRUNE_ENABLED that unpinPruner has left us with.
// Helm 4 would otherwise report a conflict when the user changes Fission's value.
func releasePrunerSetting(ctx context.Context, client kubernetes.Interface, workloads []*workload) error {
	for _, w := range workloads {
		entry := slices.IndexFunc(w.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
			return entry.Manager == names.Product && entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(injection.PrunerEnv))
		})
		if _, isPinned := w.Annotations[pinnedAnnotation]; entry < 0 || isPinned {
			continue
		}
		patch := fmt.Appendf(nil, `[{"op":"test","path":"/metadata/resourceVersion","value":%q},{"op":"remove","path":"/metadata/managedFields/%d"}]`, w.ResourceVersion, entry)
		if _, err := client.AppsV1().Deployments(w.Namespace).Patch(ctx, w.Name, types.JSONPatchType, patch, metav1.PatchOptions{FieldManager: names.Product}); err != nil {
			return fmt.Errorf("giving up the ownership of %s in %s: %w", injection.PrunerEnv, w, err)
		}
	}
	return nil
}
