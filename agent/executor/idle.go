package executor

import (
	"maps"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"nswatcher/agent/executor/ledger"
	"nswatcher/agent/executor/template"
	"nswatcher/internal/fission"
)

// suspendedIdle is how long a suspended namespace keeps a pod that no call needs. Calls that were accepted still get theirs.
const suspendedIdle = time.Second

// fullPool stands for an Environment's poolsize, whatever that is.
const fullPool = math.MaxInt32

// idleRules say what becomes of the pods that a namespace has asked to keep.
type idleRules struct {
	isSuspended bool
	// poolsAfter is the time without a cold start after which a pool goes to zero. Zero means never.
	poolsAfter time.Duration
}

func (e *Executor) idleRulesIn(namespace string) idleRules {
	switch tenant := e.Namespaces.Tenant(namespace); {
	case tenant.Suspended:
		return idleRules{isSuspended: true, poolsAfter: suspendedIdle}
	case tenant.HasPoolIdleAfter:
		return idleRules{poolsAfter: tenant.PoolIdleAfter}
	default:
		return idleRules{poolsAfter: e.Live.Get().Pools.IdleAfter.Duration}
	}
}

func (r idleRules) minScale(spec *fission.FunctionSpec) int32 {
	if r.isSuspended {
		return 0
	}
	return max(spec.Invoke.Execution.MinScale, 0)
}

// poolUse is what decides the size of a pool that may go to zero.
type poolUse struct {
	wantedAt time.Time
	replicas int32
}

// poolUse takes a pool that it does not know as it finds it, so a new leader wakes none.
func (n *tenant) poolUse(environment *fission.Environment) *poolUse {
	if n.pools[environment.UID] == nil {
		use := &poolUse{wantedAt: time.Now(), replicas: fullPool}
		if pool, found := n.Deployments.Get(n.namespace, template.PoolName(environment)); n.idle.isSuspended || (found && replicasOf(pool) == 0) {
			use.replicas = 0
		}
		n.pools[environment.UID] = use
	}
	return n.pools[environment.UID]
}

// noteDemand records how many pods of its pool the function has a use for.
func (f *function) noteDemand(waiting int) {
	demand := int32(min(waiting+f.ledger.Starting, ledger.MaxStarting)) //nolint:gosec // It is bounded.
	if f.recipe.isShared() && len(f.pods) > 0 {
		demand = 1
	}
	if !f.recipe.isPooled() || f.recipe.environment == nil || (f.recipe.inputs == "" && len(f.pods) == 0) {
		demand = 0
	}
	before := f.demand
	if f.demand = demand; demand == before || f.idle.poolsAfter == 0 {
		return
	}
	if demand > before {
		f.poolUse(f.recipe.environment).wantedAt = time.Now()
	}
	f.workloadWork.Add(f.namespace)
}

// refill follows a cold start. Until then a pool that was at zero starts only the pods that calls wait for, so that those start sooner.
func (n *tenant) refill(environment *fission.Environment) {
	if n.idle.poolsAfter > 0 && !n.idle.isSuspended {
		*n.poolUse(environment) = poolUse{wantedAt: time.Now(), replicas: fullPool}
		n.workloadWork.Add(n.namespace)
	}
}

// sizePools returns the most replicas that each Environment's pool may have. It leaves out the pools that stay full.
func (n *tenant) sizePools(environments []*fission.Environment) map[types.UID]int32 {
	if n.idle.poolsAfter == 0 {
		clear(n.pools)
		return nil
	}
	sizes := map[types.UID]int32{}
	demands := map[types.UID]int32{}
	for _, f := range n.functions {
		if f.recipe.environment != nil {
			demands[f.recipe.environment.UID] += f.demand
		}
	}
	for _, environment := range environments {
		use := n.poolUse(environment)
		switch left := n.idle.poolsAfter - time.Since(use.wantedAt); {
		case demands[environment.UID] > 0:
			use.replicas = max(use.replicas, demands[environment.UID])
		case left <= 0:
			use.replicas = 0
		case use.replicas > 0:
			n.workloadWork.AddAfter(n.namespace, left)
		}
		sizes[environment.UID] = use.replicas
	}
	maps.DeleteFunc(n.pools, func(uid types.UID, _ *poolUse) bool {
		_, exists := sizes[uid]
		return !exists
	})
	return sizes
}
