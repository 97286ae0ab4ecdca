package router

import (
	"net"
	"net/http"
	"strconv"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"

	"nswatcher/internal/api/heartbeat"
	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
	"nswatcher/internal/mirror"
	"nswatcher/internal/proxy"
	"nswatcher/routerbridge/executorclient"
)

// leases follows the Leases of all components' sidecars.
type leases struct {
	*mirror.Mirror[*coordinationv1.Lease]
	namespace string
}

// watchLeases keeps the executor client pointed at the holder of the executor's Lease.
func watchLeases(d Dependencies, executor *executorclient.Client) leases {
	source := mirror.Select(d.Client.CoordinationV1().RESTClient(), "leases", d.FissionNamespace, names.ManagedByLabel+"="+names.Product, "")
	l := leases{Mirror: mirror.New(source, &coordinationv1.Lease{}, nil), namespace: d.FissionNamespace}
	l.OnChange(func(_, after *coordinationv1.Lease) {
		// A deletion is ignored, because the holder keeps working and recreates the Lease.
		if after != nil && after.Name == heartbeat.LeaseName(fission.Executor) {
			executor.SetHolder(holderOf(after))
		}
	})
	d.Tasks.Watch(l)
	return l
}

func holderOf(lease *coordinationv1.Lease) executorclient.Holder {
	beat := heartbeat.Read(lease)
	if ptr.Deref(lease.Spec.HolderIdentity, "") == "" || beat.PodIP == "" {
		return executorclient.Holder{}
	}
	return executorclient.Holder{Address: net.JoinHostPort(beat.PodIP, strconv.Itoa(names.ExecutorPort)), UID: beat.PodUID}
}

var termEnded = &proxy.Refusal{
	Status: http.StatusConflict, Cause: proxy.Denied.Because("SenderReplaced"), Text: "nswatcher: another pod has taken over from the sender of this call",
}

// refuseEndedTerms rejects calls from a timer or a shard whose pod has lost its Lease to another. When its node
// comes back, such a pod sends all its queued events, which its successor has already delivered.
func (l leases) refuseEndedTerms(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if sent := r.Header[heartbeat.TermHeader]; len(sent) > 0 {
			delete(r.Header, heartbeat.TermHeader)
			if term, err := heartbeat.ParseTerm(sent[0]); err == nil && l.hasEnded(term) {
				termEnded.ServeHTTP(w, r)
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
