package apifilter

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/fission"
)

// builderLabel is on every builder pod.
const builderLabel = "envName"

// TrimBuilderCaches shows a builder manager only the Packages that wait for a build, and only ready builder pods in full:
// it would take a pod that has not started for a ready one. It sees no Function, so a build writes to none, which
// GitOps would take for drift.
func TrimBuilderCaches(namespace string) Rule {
	packages := view{
		path: "/apis/" + fission.GroupVersion.String() + "/namespaces/" + namespace + "/packages",
		kind: metav1.TypeMeta{APIVersion: fission.GroupVersion.String(), Kind: "Package"},
		show: func(p summary) visibility {
			if p.Status.Build == "" || p.Status.Build == fission.BuildPending {
				return wholeObject
			}
			return hidden
		},
	}
	pods := view{
		path: "/api/v1/namespaces/" + namespace + "/pods",
		kind: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		show: func(pod summary) visibility {
			if pod.Metadata.Labels[builderLabel] != "" && fission.IsPodReady(&corev1.Pod{ObjectMeta: pod.Metadata, Status: corev1.PodStatus{Conditions: pod.Status.Conditions}}) {
				return wholeObject
			}
			return identityOnly
		},
		// A build that sees no pod at all never times out.
		extra: `{"metadata":{"name":"placeholder.nswatcher"}}`,
	}
	functions := view{
		path: "/apis/" + fission.GroupVersion.String() + "/namespaces/" + namespace + "/functions",
		kind: metav1.TypeMeta{APIVersion: fission.GroupVersion.String(), Kind: "Function"},
		show: func(summary) visibility { return hidden },
	}
	return chain(packages.rule, pods.rule, functions.rule)
}
