package executor

import (
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nswatcher/agent/executor/ledger"
	"nswatcher/internal/api/slots"
	"nswatcher/internal/fission"
)

// maxSpecializing bounds the pods that are specialized in one namespace at a time.
const maxSpecializing = 16

// tenant is what a term knows of one namespace. Each has a lock of its own, under which no request is made.
type tenant struct {
	*term
	namespace string
	writer    *writer

	mu       sync.Mutex
	isClosed bool
	duty     duty
	idle     idleRules
	// pools has those that may go to zero, by the UID of their Environment.
	pools map[types.UID]*poolUse
	// functions has those with pods, calls or a recent failure.
	functions map[types.UID]*function
	// taken has the resourceVersion at which a pool pod was claimed, because the cache shows it in its pool for a moment longer.
	taken        map[types.UID]string
	specializing map[*specialization]struct{}
	// unwritten says, by the UID of a Function or an Environment, why its objects could not be written.
	unwritten map[types.UID]*slots.Cause
}

func newTenant(t *term, namespace string) *tenant {
	n := &tenant{
		term: t, namespace: namespace, duty: t.dutyIn(namespace), idle: t.idleRulesIn(namespace), pools: map[types.UID]*poolUse{},
		functions: map[types.UID]*function{}, taken: map[types.UID]string{}, specializing: map[*specialization]struct{}{},
	}
	n.writer = newWriter(n)
	return n
}

// locked returns false, without calling use, if the tenant has been closed.
func (n *tenant) locked(use func()) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.isClosed {
		return false
	}
	use()
	return true
}

func (n *tenant) close() {
	n.isClosed = true
	for _, f := range n.functions {
		f.forget()
	}
	n.secrets.Stop(n.namespace)
	n.configMaps.Stop(n.namespace)
	n.warnings.Set(n.ctx, n.namespace)
	n.tenantsMu.Lock()
	defer n.tenantsMu.Unlock()
	delete(n.tenants, n.namespace)
}

// function returns the state of a function. New state learns of its pods at once, or a router's slots would be withdrawn.
func (n *tenant) function(id slots.Function) *function {
	f := n.functions[id.UID]
	if f == nil {
		f = n.track(id)
		f.refresh(n.newResolver(), n.podsByFunction()[id.UID])
	}
	return f
}

func (n *tenant) track(id slots.Function) *function {
	if n.functions[id.UID] == nil {
		n.functions[id.UID] = newFunction(n, id)
	}
	return n.functions[id.UID]
}

func (n *tenant) podsByFunction() map[types.UID][]*corev1.Pod {
	pods := map[types.UID][]*corev1.Pod{}
	for _, pod := range n.Pods.In(n.namespace) {
		if uid := pod.Labels[fission.FunctionUIDLabel]; uid != "" {
			pods[types.UID(uid)] = append(pods[types.UID(uid)], pod)
		}
	}
	return pods
}

func functionOf(object metav1.Object) slots.Function {
	labelled := object.GetLabels()
	return slots.Function{Namespace: object.GetNamespace(), Name: labelled[fission.FunctionNameLabel], UID: types.UID(labelled[fission.FunctionUIDLabel])}
}

// sync brings every function up to date with the caches.
func (n *tenant) sync() {
	n.duty, n.idle = n.dutyIn(n.namespace), n.idleRulesIn(n.namespace)
	pods := n.podsByFunction()
	if n.duty != lendOnly {
		for _, own := range pods {
			n.track(functionOf(own[0]))
		}
		for _, deployment := range n.Deployments.In(n.namespace) {
			if id := functionOf(deployment); id.UID != "" && replicasOf(deployment) > 0 {
				n.track(id)
			}
		}
	}
	n.reviewPools()
	resolver := n.newResolver()
	for uid, f := range n.functions {
		f.refresh(resolver, pods[uid])
		f.plan()
	}
	if n.duty == lendOnly && len(n.functions) == 0 {
		n.close()
	}
}

func (n *tenant) abandon(router ledger.Router) {
	for _, f := range n.functions {
		for _, id := range f.ledger.Abandon(router, time.Now()) {
			f.pods[id].mayHaveCalls = true
		}
		f.plan()
	}
}
