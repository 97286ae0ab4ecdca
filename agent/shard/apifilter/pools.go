package apifilter

import (
	"context"
	"net/http"
	"strings"
)

// KeepPools delays a starting executor's deletion of the previous executor's pools. The executor then finds
// each Deployment in place and adopts it, so the next call gets a warm pod and does not wait for a new one.
// isCurrent selects the Deployments that the executor is about to recreate. ctx ends with the process.
//
// Fission's own ADOPT_EXISTING_RESOURCES would do the same, but stalls each start for 30 s.
func KeepPools(ctx context.Context, namespace string, isCurrent func(deployment string) bool) Rule {
	prefix := "/apis/apps/v1/namespaces/" + namespace + "/deployments/"
	return func(next http.Handler) http.Handler {
		deletions := newHeldDeletions(next)
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			name, isDeployment := strings.CutPrefix(r.URL.Path, prefix)
			if deletions.isCleanUp(r) && isDeployment && isCurrent(name) {
				deletions.hold(ctx, w, r)
				return
			}
			if r.Method != http.MethodGet {
				deletions.release(r.URL.Path)
			}
			next.ServeHTTP(w, r)
		})
	}
}
