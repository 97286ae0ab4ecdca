package router

import (
	"net"
	"net/http"
	"strconv"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"

	"nswatcher/agent/sidecar"
	"nswatcher/internal/executorclient"
	"nswatcher/internal/fission"
	"nswatcher/internal/heartbeat"
	"nswatcher/internal/mirror"
	"nswatcher/internal/names"
)

// leases follows the Leases of all components' sidecars.
type leases struct {
	*mirror.Mirror[*coordinationv1.Lease]
	namespace string
}

// watchLeases keeps the executor client pointed at the holder of the executor's Lease.
func watchLeases(s *sidecar.Sidecar, executor *executorclient.Client) leases {
	source := mirror.Select(s.Client.CoordinationV1().RESTClient(), "leases", s.Pod.Namespace, names.ManagedByLabel+"="+names.Product, "")
	l := leases{Mirror: mirror.New(source, &coordinationv1.Lease{}, nil), namespace: s.Pod.Namespace}
	l.OnChange(func(_, after *coordinationv1.Lease) {
		// The holder of a deleted Lease is still at work, and writes it again.
		if after != nil && after.Name == heartbeat.LeaseName(fission.Executor) {
			executor.SetHolder(holderOf(after))
		}
	})
	s.Watch(l)
	return l
}

func holderOf(lease *coordinationv1.Lease) executorclient.Holder {
	beat := heartbeat.Read(lease)
	if ptr.Deref(lease.Spec.HolderIdentity, "") == "" || beat.PodIP == "" {
		return executorclient.Holder{}
	}
	holder := executorclient.Holder{Address: net.JoinHostPort(beat.PodIP, strconv.Itoa(names.GatewayPort))}
	if beat.Fenced {
		holder.UID = beat.PodUID
	}
	return holder
}

// refuseEndedTerms drops the calls of a timer or watcher shard whose pod has been replaced. When its node
// comes back, such a shard delivers all that it has queued, which its successor has delivered already.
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
