package executor

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"nswatcher/agent/executor/ledger"
	"nswatcher/agent/executor/template"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/api/slots"
	"nswatcher/internal/fission"
)

func isPooled(pod *corev1.Pod) bool {
	return pod.Labels[fission.ExecutorTypeLabel] == fission.PoolExecutor && pod.Labels[fission.PooledLabel] == "true"
}

// reviewPools ends the work on pods that have gone, and spares a pool's old pods the wait for calls that they never had.
func (n *tenant) reviewPools() {
	for s := range n.specializing {
		if pod, found := n.Pods.Get(n.namespace, s.pod.Name); !found || pod.UID != s.pod.UID || pod.DeletionTimestamp != nil {
			s.cancel(errPodGone)
		}
	}
	shared := sets.New[types.UID]()
	for _, f := range n.functions {
		for _, p := range f.pods {
			shared.Insert(p.uid)
		}
	}
	stillPooled := sets.New[types.UID]()
	for _, pod := range n.Pods.In(n.namespace) {
		if !isPooled(pod) {
			continue
		}
		stillPooled.Insert(pod.UID)
		if ptr.Deref(pod.DeletionGracePeriodSeconds, 0) > 1 && !shared.Has(pod.UID) && n.duty != lendOnly && n.routers.heardFromAll.Load() {
			n.deletions.Add(deletionOf(pod))
		}
	}
	maps.DeleteFunc(n.taken, func(uid types.UID, _ string) bool { return !stillPooled.Has(uid) })
}

// startPods specializes a pod for each call, as far as the pool has any. If the pool cannot get more, it says why.
func (f *function) startPods(calls []ledger.Call) *slots.Cause {
	if f.failures > 0 {
		calls = calls[:max(1-f.ledger.Starting, 0)]
	}
	environment := f.recipe.environment
	var coming []*corev1.Pod
	for _, pod := range f.Pods.In(f.namespace) {
		isCurrent := isPooled(pod) && pod.Annotations[template.EnvironmentAnnotation] == f.recipe.environmentDigest
		switch {
		case len(calls) == 0 || len(f.specializing) >= maxSpecializing:
			return nil
		case !isCurrent || pod.DeletionTimestamp != nil || f.taken[pod.UID] == pod.ResourceVersion:
		case fission.IsPodReady(pod) && pod.Status.PodIP != "":
			f.specialize(pod, calls[0])
			calls = calls[1:]
		default:
			coming = append(coming, pod)
		}
	}
	switch {
	case len(calls) == 0:
		return nil
	case environment.Spec.PoolReplicas() == 0:
		return causef(reasons.InvalidSpec, "Function %s cannot run: its Environment %s has no pool. Raise poolsize, or use the executor type newdeploy.", f.id.Name, environment.Name)
	default:
		return f.whyNoPod(environment.UID, template.PoolName(environment), coming)
	}
}
