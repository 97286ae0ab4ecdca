package apifilter

import (
	"net/http"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/fission"
)

// Fission sets these labels on everything its executor creates, and on builder pods.
const (
	executorLabel = "executorType"
	builderLabel  = "envName"
)

// TrimExecutorCaches keeps unused data out of an executor's informers. The executor reads only the name and
// resourceVersion of a listed Secret or ConfigMap; the function's fetcher reads the content itself.
func TrimExecutorCaches(namespace string) Rule {
	core, apps := "/api/v1/namespaces/"+namespace+"/", "/apis/apps/v1/namespaces/"+namespace+"/"
	identities := func(resource, kind string) Rule {
		return view{
			path: core + resource, kind: metav1.TypeMeta{APIVersion: "v1", Kind: kind}, metadataOnly: true,
			show: func(summary) visibility { return identityOnly },
		}.rule
	}
	return chain(identities("secrets", "Secret"), identities("configmaps", "ConfigMap"),
		addExecutorSelector(core+"pods", core+"services", apps+"deployments", apps+"replicasets"))
}

// addExecutorSelector adds the label selector that the executor's informers should have but lack.
func addExecutorSelector(collections ...string) Rule {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if query := r.URL.Query(); r.Method == http.MethodGet && slices.Contains(collections, r.URL.Path) && query.Get("labelSelector") == "" {
				query.Set("labelSelector", executorLabel)
				r = r.Clone(r.Context())
				r.URL.RawQuery = query.Encode()
			}
			next.ServeHTTP(w, r)
		})
	}
}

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
