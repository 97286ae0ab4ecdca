package apifilter

import (
	"context"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"nswatcher/internal/fission"
)

// SpareWatches keeps an idle executor from sending any request or watch to the API server. Kinds that the sidecar
// already watches are served from a cache. Watches of other kinds are deferred until the executor needs them.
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
		serveFromCache := func(apiVersion, kind, resource string, selector labels.Selector) *collection {
			typeMeta, path := kindOf(apiVersion, kind, resource)
			objects := newCollection(path, typeMeta, selector, next)
			changes.listen(ctx, topic{resource, namespace}, objects)
			go objects.run(ctx)
			handlers[path] = &cacheServer{collection: objects, listed: map[string]snapshot{}}
			return objects
		}
		deferWatch := func(apiVersion, kind, resource string, until *collection, needs func(*object) bool) {
			typeMeta, path := kindOf(apiVersion, kind, resource)
			handlers[path] = deferredWatch{kind: typeMeta, dependents: until, needs: needs, upstream: next}
		}

		functions := serveFromCache(fission.GroupVersion.String(), fission.Functions.Name, fission.Functions.Resource, labels.Everything())
		serveFromCache(fission.GroupVersion.String(), fission.Environments.Name, fission.Environments.Resource, labels.Everything())
		pods := serveFromCache("v1", "Pod", "pods", own)
		serveFromCache("apps/v1", "Deployment", "deployments", own)

		isSpecialized := func(pod *object) bool { return pod.Metadata.Labels["managed"] == "false" }
		deferWatch("v1", "Secret", "secrets", functions, func(f *object) bool { return len(f.Spec.Secrets) > 0 })
		deferWatch("v1", "ConfigMap", "configmaps", functions, func(f *object) bool { return len(f.Spec.ConfigMaps) > 0 })
		deferWatch("v1", "Service", "services", functions, func(f *object) bool { return f.Spec.Invoke.Execution.ExecutorType != fission.PoolExecutor })
		deferWatch("v1", "Event", "events", pods, isSpecialized)                // Events report a pod's WebSocket connections.
		deferWatch("apps/v1", "ReplicaSet", "replicasets", pods, isSpecialized) // The executor uses them to delete an old pool's pods.

		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if handler := handlers[r.URL.Path]; handler != nil && r.Method == http.MethodGet {
				handler.ServeHTTP(w, r)
				return
			}
			next.ServeHTTP(w, r)
		})
	}
}

// deferredWatch gives an informer an empty first list, and delays its watch until an object in dependents needs
// the kind. The watch starts from resourceVersion 0, so it then delivers all existing objects.
type deferredWatch struct {
	kind       metav1.TypeMeta
	dependents *collection
	needs      func(*object) bool
	upstream   http.Handler
}

func (p deferredWatch) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	const anyVersion = "0"
	query := r.URL.Query()
	for {
		dependents, changed := p.dependents.current(r.Context())
		switch {
		case dependents == nil || len(matching(dependents, p.needs)) > 0:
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
