package apifilter

import (
	"net/http"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/fission"
)

// Fission's labels on all that its executor makes, and on the pods of its builder manager.
const (
	executorLabel = "executorType"
	builderLabel  = "envName"
)

// TrimExecutorCaches keeps from an executor's informers what it has no use for. Of a listed Secret or ConfigMap
// it reads only the name and the resourceVersion; a function's fetcher gets the content by itself.
func TrimExecutorCaches(namespace string) Rule {
	core, apps := "/api/v1/namespaces/"+namespace+"/", "/apis/apps/v1/namespaces/"+namespace+"/"
	identities := func(resource, kind string) Rule {
		return view{
			path: core + resource, kind: metav1.TypeMeta{APIVersion: "v1", Kind: kind}, metadataOnly: true,
			show: func(summary) visibility { return identityOnly },
		}.rule
	}
	return chain(identities("secrets", "Secret"), identities("configmaps", "ConfigMap"),
		selectExecutorsOwn(core+"pods", core+"services", apps+"deployments", apps+"replicasets"))
}

// selectExecutorsOwn adds the label selector that the executor's informers are meant to have, and lack.
func selectExecutorsOwn(collections ...string) Rule {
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

// TrimBuilderCaches shows a builder manager only the Packages that it has yet to act on, and only its own pods whole.
// Other pods are not hidden, because a build that sees no pod at all never times out.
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
