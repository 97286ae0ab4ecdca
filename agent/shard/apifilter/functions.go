package apifilter

import (
	"context"
	"net/http"
	"path"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/utils/ptr"
)

// KeepFunctions keeps newdeploy and container functions serving while their executor is replaced. A starting executor
// deletes each one's Deployment and Service, and then creates them again. This rule turns that into an update, so the
// Service keeps its address, and Kubernetes replaces the pods only if their template has changed.
//
// replicasOf returns the scale of a Deployment that is serving a function, and zero for any other. ctx ends with the process.
func KeepFunctions(ctx context.Context, namespace string, replicasOf func(deployment string) int32) Rule {
	deployments := "/apis/apps/v1/namespaces/" + namespace + "/deployments"
	services := "/api/v1/namespaces/" + namespace + "/services"
	return func(next http.Handler) http.Handler {
		kept := keptFunctions{next: next, deletions: newHeldDeletions(next), replicasOf: replicasOf}
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			// A function's Service has the name of its Deployment.
			collection, name := path.Dir(r.URL.Path), path.Base(r.URL.Path)
			switch {
			case kept.deletions.isCleanUp(r) && (collection == deployments || collection == services) && replicasOf(name) > 0:
				kept.deletions.hold(ctx, w, r)
			case r.Method == http.MethodGet && collection == deployments && kept.deletions.isHeld(r.URL.Path):
				// The executor adopts a Service whole. Of a Deployment it would update only a part of the template.
				http.NotFound(w, r)
			case r.Method == http.MethodPost && r.URL.Path == deployments:
				kept.createOrUpdate(w, r)
			case r.Method == http.MethodGet:
				next.ServeHTTP(w, r)
			default:
				kept.deletions.release(r.URL.Path)
				next.ServeHTTP(w, r)
			}
		})
	}
}

type keptFunctions struct {
	next       http.Handler
	deletions  *heldDeletions
	replicasOf func(deployment string) int32
}

func (k keptFunctions) createOrUpdate(w http.ResponseWriter, create *http.Request) {
	deployment, isValid := peekObject(create).(*appsv1.Deployment)
	if !isValid {
		k.next.ServeHTTP(w, create)
		return
	}
	existing := create.URL.Path + "/" + deployment.Name
	if deletion := k.deletions.release(existing); deletion != nil {
		deployment.Spec.Replicas = new(max(ptr.Deref(deployment.Spec.Replicas, 1), k.replicasOf(deployment.Name)))
		update := withDeployment(create, deployment)
		update.Method, update.URL.Path, update.URL.RawPath = http.MethodPut, existing, ""
		if reply := bufferReply(k.next, update); reply.status == http.StatusOK {
			reply.sendTo(w)
			return
		}
		// The API server refuses a new selector, which follows from a change to the Function's labels.
		bufferReply(k.next, deletion)
	}
	k.next.ServeHTTP(w, create)
}
