package routerbridge

import (
	"net/http"
	"strings"

	"nswatcher/internal/fission"
	"nswatcher/internal/proxy/delivery"
	"nswatcher/routerbridge/invoker"
	"nswatcher/routerbridge/routes"
)

func (b *Bridge) match(r *http.Request) routes.Target {
	if delivery.IsFromConnector(r) {
		// A connector calls its own namespace, even if its function is missing and one in "default" has the namespace's name.
		namespace := routes.NamespaceIn(r.URL.Path)
		function, isInside := strings.CutPrefix(r.URL.Path, fission.FunctionPath+namespace+"/")
		if isInside && function != "" && b.table.StateOf(namespace) == routes.Managed {
			return routes.Target{Namespace: namespace, Function: function}
		}
	}
	return b.table.Match(r.Method, r.Host, r.URL.Path)
}

// OwnerOf names the namespace whose function a request calls at its own path. It is empty for any other request.
func (b *Bridge) OwnerOf(r *http.Request) (namespace string, isManaged bool) {
	if namespace := delivery.Restore(r); namespace != "" {
		return namespace, true
	}
	if !strings.HasPrefix(r.URL.Path, fission.FunctionPath) {
		return "", false
	}
	if to := b.match(r); to.Namespace != "" {
		return to.Namespace, true
	}
	namespace, state := b.table.OwnerOf(r.URL.Path)
	if b.table.HasStaticTrigger(r.Method, r.Host, r.URL.Path) {
		return namespace, false
	}
	// A missing function counts as well, so that a caller cannot learn which functions another namespace has.
	return namespace, state != routes.Static && b.table.StateOf(namespace) == routes.Managed
}

func invocationOf(to routes.Target, r *http.Request) invoker.Route {
	route := invoker.Route{Namespace: to.Namespace, Function: to.Function}
	if to.Function == "" {
		route.Trigger, route.Template, route.Variables = to.Trigger(r)
		return route
	}
	route.Template = fission.PathOfFunction(to.Namespace, to.Function)
	if r.URL.Path != route.Template {
		route.Template += "/"
	}
	return route
}
