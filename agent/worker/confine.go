package worker

import (
	"net/http"
	"path"
	"regexp"

	"nswatcher/agent/shard/apifilter"
)

var namespacedPath = regexp.MustCompile(`^/(?:api|apis/[^/]+)/[^/]+/namespaces/([^/]+)/`)

// confine hides other namespaces from a shard, whose ServiceAccount has permissions in every managed one.
// A watch trigger could otherwise stream another tenant's pods to its function.
//
// Other namespaces look empty, not forbidden. A 403 makes the builder manager panic, and makes the watcher
// retry for half a minute while the tenant's other triggers wait.
func confine(namespace string) apifilter.Rule {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			match := namespacedPath.FindStringSubmatch(r.URL.Path)
			switch {
			case match != nil && match[1] == namespace && path.Clean(r.URL.Path) == r.URL.Path:
				next.ServeHTTP(w, r)
			case r.URL.Query().Get("watch") == "true":
				w.Header().Set("Content-Type", "application/json")
				if http.NewResponseController(w).Flush() == nil {
					<-r.Context().Done()
				}
			default:
				http.Error(w, "this shard sees only namespace "+namespace, http.StatusNotFound)
			}
		})
	}
}
