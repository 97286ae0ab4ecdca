package tenancy

import (
	"errors"
	"net/http"
	"path"
	"regexp"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"nswatcher/agent/shard/apifilter"
	"nswatcher/internal/fission"
)

var (
	httpRoutes    = schema.GroupResource{Group: "gateway.networking.k8s.io", Resource: "httproutes"}
	httpRoutePath = regexp.MustCompile(`^/apis/gateway\.networking\.k8s\.io/[^/]+/namespaces/[^/]+/httproutes/[^/]+$`)
)

// guardHTTPRoute keeps a trigger from deleting or changing the HTTPRoute of another namespace's trigger with the same name.
// Fission's router finds an HTTPRoute by that name alone, and its request does not say for which trigger it is made.
func guardHTTPRoute(w http.ResponseWriter, r *http.Request, upstream http.Handler, triggers *collection) {
	name := path.Base(r.URL.Path)
	var claimants []string
	for _, trigger := range triggers.source.All() {
		provider, _, _ := unstructured.NestedString(trigger.Object, "spec", "routeConfig", "provider")
		if trigger.GetName() == name && provider == "gateway" && triggers.shows(trigger.GetNamespace()) {
			claimants = append(claimants, trigger.GetNamespace())
		}
	}
	if len(claimants) == 0 {
		upstream.ServeHTTP(w, r)
		return
	}
	route, err := apifilter.GetMetadata(r.Context(), upstream, r.URL.Path)
	switch {
	case err != nil:
		writeStatus(w, apierrors.NewServiceUnavailable(err.Error()))
	case !slices.Contains(claimants, route.Labels[fission.TriggerNamespaceLabel]):
		upstream.ServeHTTP(w, r)
	case r.Method == http.MethodDelete:
		writeStatus(w, apierrors.NewNotFound(httpRoutes, name))
	case len(claimants) > 1:
		writeStatus(w, apierrors.NewForbidden(httpRoutes, name, errors.New("triggers in two namespaces ask for this HTTPRoute, so it is not changed: rename one of them")))
	default:
		upstream.ServeHTTP(w, r)
	}
}
