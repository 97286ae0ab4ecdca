package routes

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"nswatcher/internal/fission"
)

// MatchStatic finds the static Target of a request for which Match has found nothing. The zero Target leaves the
// request to Fission's own router, and then reachesFunction says whether that router may call a function with it.
func (t *Table) MatchStatic(method, host, path string) (_ Target, reachesFunction bool) {
	if !isClean(path) {
		return Target{}, false
	}
	t.lookup.RLock()
	defer t.lookup.RUnlock()
	// Fission skips a trigger whose function is missing, and picks among the others by chance.
	best := mostSpecific(t.index.find(method, host, path).matches, func(r *route) bool { return r.rank == rankStatic && t.hasFunctions(r.trigger) })
	isFunctionPath := strings.HasPrefix(path, fission.FunctionPath)
	switch {
	case best != nil && (best.needsFission || isFunctionPath || t.rules.Load().isOwnPath(path)):
		return Target{}, true
	case best != nil:
		return Target{Namespace: best.set.name, route: best}, true
	case isFunctionPath:
		if set, function := t.matchFunction(path); set != nil && set.state == Static {
			return Target{Namespace: set.name, Function: function}, true
		}
	}
	return Target{}, false
}

func (t *Table) hasFunctions(trigger *fission.HTTPTrigger) bool {
	return !slices.ContainsFunc(functionsOf(trigger), func(name string) bool {
		return t.functions[types.NamespacedName{Namespace: trigger.Namespace, Name: name}] == nil
	})
}
