package apifilter

import (
	"context"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"nswatcher/internal/fission"
)

// SpareWatches keeps an idle executor from costing the API server any request or watch. The kinds that the sidecar
// watches anyway are served from copies. The watch of each other kind waits until the executor has a use for it.
// ctx ends with the process.
func SpareWatches(ctx context.Context, namespace string, changes *Changes) Rule {
	kindOf := func(apiVersion, kind, resource string) (metav1.TypeMeta, string) {
		root := "/apis/"
		if apiVersion == "v1" {
			root = "/api/"
		}
		return metav1.TypeMeta{APIVersion: apiVersion, Kind: kind}, root + apiVersion + "/namespaces/" + namespace + "/" + resource
	}
	madeByExecutor, _ := labels.NewRequirement(executorLabel, selection.Exists, nil)
	own := labels.NewSelector().Add(*madeByExecutor)

	return func(next http.Handler) http.Handler {
		handlers := map[string]http.Handler{}
		share := func(apiVersion, kind, resource string, selector labels.Selector) *collection {
			typeMeta, path := kindOf(apiVersion, kind, resource)
			objects := newCollection(path, typeMeta, selector, next)
			changes.listen(ctx, topic{resource, namespace}, objects)
			go objects.run(ctx)
			handlers[path] = &copyServer{collection: objects, listed: map[string]snapshot{}}
			return objects
		}
		postpone := func(apiVersion, kind, resource string, until *collection, needs func(*object) bool) {
			typeMeta, path := kindOf(apiVersion, kind, resource)
			handlers[path] = postponed{kind: typeMeta, users: until, needs: needs, upstream: next}
		}

		functions := share(fission.GroupVersion.String(), fission.Functions.Name, fission.Functions.Resource, labels.Everything())
		share(fission.GroupVersion.String(), fission.Environments.Name, fission.Environments.Resource, labels.Everything())
		pods := share("v1", "Pod", "pods", own)
		share("apps/v1", "Deployment", "deployments", own)

		isSpecialized := func(pod *object) bool { return pod.Metadata.Labels["managed"] == "false" }
		postpone("v1", "Secret", "secrets", functions, func(f *object) bool { return len(f.Spec.Secrets) > 0 })
		postpone("v1", "ConfigMap", "configmaps", functions, func(f *object) bool { return len(f.Spec.ConfigMaps) > 0 })
		postpone("v1", "Service", "services", functions, func(f *object) bool { return f.Spec.Invoke.Execution.ExecutorType != fission.PoolExecutor })
		postpone("v1", "Event", "events", pods, isSpecialized)                // They report a pod's WebSockets.
		postpone("apps/v1", "ReplicaSet", "replicasets", pods, isSpecialized) // They retire the pods of an old pool.

		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if handler := handlers[r.URL.Path]; handler != nil && r.Method == http.MethodGet {
				handler.ServeHTTP(w, r)
				return
			}
			next.ServeHTTP(w, r)
		})
	}
}

// postponed gives an informer an empty first list, and holds its watch back until one of the users needs the kind.
// A watch from resourceVersion 0 then begins with all objects that exist.
type postponed struct {
	kind     metav1.TypeMeta
	users    *collection
	needs    func(*object) bool
	upstream http.Handler
}

func (p postponed) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	const anyVersion = "0"
	query := r.URL.Query()
	for {
		users, changed := p.users.current(r.Context())
		switch {
		case users == nil || len(matching(users, p.needs)) > 0:
		case isWatch(r) && !query.Has("sendInitialEvents"):
			select {
			case <-changed:
				continue
			case <-r.Context().Done():
				return
			}
		case !isWatch(r) && query.Get("resourceVersion") == anyVersion:
			writeList(w, p.kind, anyVersion, nil)
			return
		}
		p.upstream.ServeHTTP(w, r)
		return
	}
}
