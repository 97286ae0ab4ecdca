package apifilter

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/fission"
)

// builderLabel is on every builder pod.
const builderLabel = "envName"

// TrimBuilderCaches shows a builder manager only the Packages that wait for a build, and only builder pods in full.
// Other pods are reduced, not hidden, because a build that sees no pod at all never times out.
func TrimBuilderCaches(namespace string) Rule {
	packages := view{
		path: "/apis/" + fission.GroupVersion.String() + "/namespaces/" + namespace + "/packages",
		kind: metav1.TypeMeta{APIVersion: fission.GroupVersion.String(), Kind: "Package"},
		show: func(p summary) visibility {
			if p.Status.Build == "" || p.Status.Build == "pending" {
				return wholeObject
			}
			return hidden
		},
	}
	pods := view{
		path: "/api/v1/namespaces/" + namespace + "/pods",
		kind: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		show: func(pod summary) visibility {
			if pod.Metadata.Labels[builderLabel] != "" {
				return wholeObject
			}
			return identityOnly
		},
	}
	return chain(packages.rule, pods.rule)
}
