package router

import (
	"net/http"

	coordinationv1 "k8s.io/api/coordination/v1"

	"nswatcher/agent/executor/placement"
	"nswatcher/internal/api/heartbeat"
	"nswatcher/internal/mirror"
	"nswatcher/routerbridge/executorclient"
)

// leases follows the Leases of all components' sidecars.
type leases struct {
	*mirror.Mirror[*coordinationv1.Lease]
	namespace string
}

// watchLeases keeps the executor client pointed at the pods that run executor shards.
func watchLeases(d Dependencies, executor *executorclient.Client) leases {
	l := leases{Mirror: placement.WatchLeases(d.Client, d.FissionNamespace), namespace: d.FissionNamespace}
	placement.Route(executor, l.Mirror, d.Namespaces.Find)
	d.Tasks.Watch(l)
	return l
}

// refuseEndedTerms rejects calls from a timer or watcher shard whose pod has lost its Lease to another. When its node
// comes back, such a shard sends all its queued events, which its successor has already delivered.
func (l leases) refuseEndedTerms(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if sent := r.Header[heartbeat.TermHeader]; len(sent) > 0 {
			delete(r.Header, heartbeat.TermHeader)
			if term, err := heartbeat.ParseTerm(sent[0]); err == nil && l.hasEnded(term) {
				http.Error(w, "nswatcher: another pod has taken over from the sender of this call", http.StatusConflict)
				return
			}
		}
		next.ServeHTTP(w, r)
	})
}

func (l leases) hasEnded(term heartbeat.Term) bool {
	lease, found := l.Get(l.namespace, term.Lease)
	return found && term.Precedes(heartbeat.TermOf(lease))
}
