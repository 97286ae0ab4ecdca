package apifilter

import (
	"io"
	"net/http"

	"nswatcher/internal/fission"
)

const noEnvironments = `{"apiVersion":"fission.io/v1","kind":"EnvironmentList","metadata":{},"items":[]}`

// ShieldReaper returns an empty list when the executor's idle-pod reaper fails to list Environments, because
// the executor exits on any error there. The reaper only logs a missing Environment. Informer
// lists, which have a query string, still get their errors.
func ShieldReaper(namespace string) Rule {
	list := "/apis/" + fission.GroupVersion.String() + "/namespaces/" + namespace + "/" + fission.Environments.Resource
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method != http.MethodGet || r.URL.Path != list || r.URL.RawQuery != "" {
				next.ServeHTTP(w, r)
				return
			}
			if reply := bufferReply(next, r); reply.status == http.StatusOK {
				reply.sendTo(w)
				return
			}
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, noEnvironments)
		})
	}
}
