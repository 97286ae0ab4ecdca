package onboarding

import (
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Repairs in a namespace are rate-limited: a burst of repairBurst, and then one in each repairInterval.
const (
	repairBurst    = 15
	repairInterval = 10 * time.Second
)

// namespaceState is kept only in memory. Losing it causes at most a repeated Event or repair.
type namespaceState struct {
	uid     types.UID
	repairs *rate.Limiter
}

// stateFor returns state that only the reconcile of this namespace may use.
func (r *role) stateFor(namespace *corev1.Namespace) *namespaceState {
	r.mu.Lock()
	defer r.mu.Unlock()
	n := r.namespaceStates[namespace.Name]
	if n == nil || n.uid != namespace.UID {
		n = &namespaceState{uid: namespace.UID}
		r.namespaceStates[namespace.Name] = n
	}
	return n
}

func (r *role) forget(name string) {
	r.backend.Forget(name)
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.namespaceStates, name)
}

// repairDelay is how long the next repair must wait.
func (r *role) repairDelay(namespace *corev1.Namespace) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	n := r.namespaceStates[namespace.Name]
	if n == nil || n.uid != namespace.UID || n.repairs == nil {
		return 0
	}
	return time.Duration((1 - n.repairs.Tokens()) * float64(repairInterval))
}

// allowRepair counts one repair. If there have been too many, it requeues the namespace and returns false.
func (r *role) allowRepair(namespace *corev1.Namespace) bool {
	if wait := r.repairDelay(namespace); wait > 0 {
		r.Queue.AddAfter(namespace.Name, wait)
		return false
	}
	r.countRepair(namespace)
	return true
}

func (r *role) countRepair(namespace *corev1.Namespace) {
	n := r.stateFor(namespace)
	if n.repairs == nil {
		n.repairs = rate.NewLimiter(rate.Every(repairInterval), repairBurst)
	}
	n.repairs.Allow()
}
