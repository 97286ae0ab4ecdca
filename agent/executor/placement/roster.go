package placement

import (
	"strings"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"nswatcher/internal/api/heartbeat"
	"nswatcher/internal/fission"
	"nswatcher/internal/lease"
)

// shardBytes is the room that one more shard is expected to take.
const shardBytes = 16 << 20

// Options describes the pod that keeps a Roster.
type Options struct {
	// Client must stop writing when this pod cannot renew its Lease.
	Client kubernetes.Interface
	Leases *Leases
	// FissionNamespace is Fission's namespace.
	FissionNamespace string
	// SteadySince is the time since which this pod has reached the API server without a failure.
	SteadySince func() time.Time
	// Orphaned is called for each namespace whose holder's term has ended.
	Orphaned func(namespace string)
}

// Roster is one pod's view of all pods that run executor shards, and of the namespaces that each holds.
type Roster struct {
	options Options

	mu sync.Mutex
	// pods has the shard pods by name. executor is the last Lease seen of the executor's sidecar.
	pods     map[string]*observedLease
	executor observedLease
	// holders leaves out the namespaces of the executor's sidecar.
	holders map[string]heartbeat.Term
	terms   map[heartbeat.Term]*termState
}

// observedLease is a Lease, and when this pod last saw it change.
type observedLease struct {
	lease *coordinationv1.Lease
	beat  heartbeat.Beat
	lease.Observer
}

func observed(renewed *coordinationv1.Lease) *observedLease {
	o := &observedLease{lease: renewed, beat: heartbeat.Read(renewed)}
	o.Observe(renewed)
	return o
}

// termState is what is known about a term that holds namespaces.
type termState struct {
	namespaces int
	// missingSince is when its Lease was first found deleted, and endedAt when the term was found to be over.
	missingSince, endedAt time.Time
}

// NewRoster creates a Roster. The caller must call Run, and Observe for each change of a namespace.
func NewRoster(options Options) *Roster {
	r := &Roster{options: options, pods: map[string]*observedLease{}, holders: map[string]heartbeat.Term{}, terms: map[heartbeat.Term]*termState{}}
	options.Leases.OnChange(r.observeLease)
	return r
}

func (r *Roster) observeLease(before, after *coordinationv1.Lease) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case after == nil:
		delete(r.pods, before.Name)
	case before != nil && before.ResourceVersion == after.ResourceVersion:
	case IsShardPods(after):
		r.pods[after.Name] = observed(after)
	case after.Name == heartbeat.LeaseName(fission.Executor):
		r.executor = *observed(after)
	}
}

// Observe records which pod holds a namespace. namespace is nil if it was deleted.
func (r *Roster) Observe(name string, namespace *corev1.Namespace) {
	holder := Of(namespace)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.setHolder(name, holder)
}

func (r *Roster) setHolder(namespace string, holder heartbeat.Term) {
	last := r.holders[namespace]
	if last == holder {
		return
	}
	if last != Sidecar {
		delete(r.holders, namespace)
		if r.terms[last].namespaces--; r.terms[last].namespaces == 0 {
			delete(r.terms, last)
		}
	}
	if holder != Sidecar {
		if r.terms[holder] == nil {
			r.terms[holder] = &termState{}
		}
		r.holders[namespace] = holder
		r.terms[holder].namespaces++
	}
}

// HeldBy lists the namespaces of one term.
func (r *Roster) HeldBy(term heartbeat.Term) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	var held []string
	for namespace, holder := range r.holders {
		if holder == term {
			held = append(held, namespace)
		}
	}
	return held
}

// InUse reports whether there is any shard pod.
func (r *Roster) InUse() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.pods) > 0
}

// IsRespected is false if the executor's sidecar ignores assignments: it is too old, or its Fission has no shards.
func (r *Roster) IsRespected() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.executor.lease == nil || r.executor.beat.Places
}

// HasRoom reports whether Reserve would find a pod.
func (r *Roster) HasRoom(from heartbeat.Term) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, found := r.choose(from)
	return found
}

// Reserve picks a pod other than the present holder, and counts the namespace against its room until the next Observe.
func (r *Roster) Reserve(namespace string, from heartbeat.Term) (to heartbeat.Term, found bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if to, found = r.choose(from); found {
		r.setHolder(namespace, to)
	}
	return to, found
}

// choose picks the shard pod with the most room. The executor's sidecar comes last, because it restarts with Fission.
// Pods outside the holder's ReplicaSet are preferred, so that a rollout does not move a tenant twice.
func (r *Roster) choose(from heartbeat.Term) (to heartbeat.Term, found bool) {
	var most int64
	var mostIsSibling bool
	for name, pod := range r.pods {
		term := heartbeat.TermOf(pod.lease)
		room, isSibling := r.roomOf(pod, r.terms[term]), replicaSetOf(name) == replicaSetOf(from.Lease)
		if term == from || room < shardBytes {
			continue
		}
		if !found || (mostIsSibling && !isSibling) || (mostIsSibling == isSibling && room > most) {
			to, found, most, mostIsSibling = term, true, room, isSibling
		}
	}
	if !found && from != Sidecar {
		return Sidecar, r.roomOf(&r.executor, nil) >= shardBytes
	}
	return to, found
}

// roomOf returns a pod's free memory, less the namespaces assigned since its last heartbeat. It is zero after a missed heartbeat.
func (r *Roster) roomOf(pod *observedLease, held *termState) int64 {
	room := pod.beat.Room
	if room == nil || !isHeld(pod.lease) || pod.Silence() > 2*heartbeat.Interval {
		return 0
	}
	if held == nil {
		return room.FreeBytes
	}
	return room.FreeBytes - int64(max(0, held.namespaces-room.Namespaces))*shardBytes
}

func replicaSetOf(pod string) string { return pod[:max(0, strings.LastIndex(pod, "-"))] }
