package injector

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
	"nswatcher/internal/injection"
)

// pinnedAnnotation, on the storage service's Deployment, holds the value that PRUNE_ENABLED had before an uninstall.
const pinnedAnnotation = names.AnnotationPrefix + "pruner-was"

// prunerUnpinned reports whether the workload's template would run Fission's pruner without injection.
func (w *workload) prunerUnpinned() bool {
	return w.component == fission.Storage && fission.ContainerEnv(w.host())(injection.PrunerEnv) != "false"
}

// pinPruner turns Fission's pruner off in the pod template, so that it stays off after the webhook is removed.
func pinPruner(w *workload) {
	if !w.prunerUnpinned() {
		return
	}
	was := fission.ContainerEnv(w.host())(injection.PrunerEnv)
	metav1.SetMetaDataAnnotation(&w.ObjectMeta, pinnedAnnotation, cmp.Or(was, "true"))
	setPruner(w.host(), "false")
}

// unpinPruner undoes pinPruner after a reinstall, so that our pruner follows Fission's setting again.
// Fission's chart sets PRUNE_INTERVAL only while its pruner is enabled. If it is missing, the user
// has since disabled the pruner in Fission's values, so it stays off.
func unpinPruner(w *workload) {
	was, pinned := w.Annotations[pinnedAnnotation]
	if !pinned {
		return
	}
	delete(w.Annotations, pinnedAnnotation)
	if fission.ContainerEnv(w.host())("PRUNE_INTERVAL") != "" {
		setPruner(w.host(), was)
	}
}

func (w *workload) host() *corev1.Container {
	_, host := injection.HostOf(injection.PodOf(&w.Spec.Template))
	return host
}

func setPruner(host *corev1.Container, value string) {
	variable := corev1.EnvVar{Name: injection.PrunerEnv, Value: value}
	if i := slices.IndexFunc(host.Env, func(v corev1.EnvVar) bool { return v.Name == variable.Name }); i >= 0 {
		host.Env[i] = variable
	} else {
		host.Env = append(host.Env, variable)
	}
}
