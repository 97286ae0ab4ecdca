package executor

import (
	"fmt"
	"strconv"

	"nswatcher/agent/executor/ledger"
	"nswatcher/agent/executor/template"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/api/slots"
	"nswatcher/internal/fission"
	"nswatcher/internal/mirror"
)

// recipe is all that a new pod of a function is made from.
type recipe struct {
	// function is nil if it does not exist, and environment also for a container function.
	function    *fission.Function
	environment *fission.Environment
	// environmentDigest is what a pool's pod must have been made from.
	environmentDigest string
	// inputs is the digest of all that a pod has loaded. While it is empty no pod starts, and those that run are kept.
	inputs string
	// obstacle says why inputs is empty, unless a cache has yet to load.
	obstacle *slots.Cause
}

// isVoid reports whether the function's pods must go, although none can replace them.
func (r recipe) isVoid() bool {
	return r.function == nil || (r.environment == nil && !r.isContainer() && r.function.Spec.Unreadable == "")
}

func (r recipe) isContainer() bool {
	return r.function.Spec.Invoke.Execution.ExecutorType == fission.ContainerExecutor
}

func (r recipe) isPooled() bool { return r.function != nil && r.function.Spec.IsPooled() }

func (r recipe) isShared() bool {
	return r.isPooled() && r.environment != nil && r.environment.Spec.IsShared()
}

func (r recipe) limits(idle idleRules) ledger.Limits {
	spec := &r.function.Spec
	limits := ledger.Limits{RequestsPerPod: spec.RequestsPerPod, MaxPods: spec.MaxPods(), RetainPods: spec.RetainPods, IdleTimeout: spec.IdleTimeout()}
	switch {
	case !spec.IsPooled():
		limits.Use, limits.MaxPods, limits.RetainPods = slots.Service, 1, 0
	case r.isShared() && idle.poolsAfter > 0:
		limits.MaxPods, limits.RetainPods, limits.IdleTimeout = 1, 0, idle.poolsAfter
	case r.isShared():
		limits.MaxPods, limits.RetainPods = 1, 1
	case spec.OnceOnly:
		limits.Use = slots.Once
	}
	if idle.isSuspended {
		limits.RetainPods, limits.IdleTimeout = 0, suspendedIdle
	}
	return limits
}

// resolver makes the recipes of one pass over a namespace.
type resolver struct {
	*tenant
	digests map[*fission.Environment]string
}

func (n *tenant) newResolver() resolver {
	return resolver{tenant: n, digests: map[*fission.Environment]string{}}
}

func causef(reason, format string, values ...any) *slots.Cause {
	return &slots.Cause{Reason: reason, Message: fmt.Sprintf(format, values...)}
}

func (r resolver) resolve(function *fission.Function) recipe {
	made, spec := recipe{function: function}, &function.Spec
	if spec.Unreadable != "" {
		made.obstacle = causef(reasons.InvalidSpec, "Function %s cannot run: %s.", function.Name, spec.Unreadable)
		return made
	}
	parts := []string{spec.Invoke.Execution.ExecutorType, strconv.FormatBool(spec.OnceOnly)}
	if !made.isContainer() {
		var code fission.Code
		if code, made.obstacle = r.findCode(&made); made.obstacle != nil {
			return made
		}
		parts = append(parts, made.environmentDigest, code.Digest, spec.Package.EntryPoint)
	}
	for _, used := range []struct {
		kind       string
		watch      *mirror.PerNamespace
		references []fission.Reference
	}{{"Secret", r.secrets, spec.Secrets}, {"ConfigMap", r.configMaps, spec.ConfigMaps}} {
		for _, reference := range used.references {
			parts = append(parts, used.kind, reference.Namespace, reference.Name)
			if reference.Namespace != r.namespace {
				continue // Only the fetcher can tell whether it may read that.
			}
			if r.dutyIn(r.namespace) == lendOnly {
				return made
			}
			version, isKnown := used.watch.Version(r.namespace, reference.Name)
			if version == "" {
				if isKnown {
					made.obstacle = causef(reasons.InputMissing, "Function %s cannot run: its %s %s does not exist. Create it, or remove it from the Function.", function.Name, used.kind, reference.Name)
				}
				return made
			}
			parts = append(parts, version)
		}
	}
	made.inputs = template.Digest(parts)
	return made
}

// findCode also sets the recipe's Environment.
func (r resolver) findCode(made *recipe) (fission.Code, *slots.Cause) {
	function, spec := made.function, &made.function.Spec
	environment, hasEnvironment := r.Environments.Get(spec.Environment.Namespace, spec.Environment.Name)
	if hasEnvironment && (!spec.IsPooled() || environment.Namespace == r.namespace) {
		if r.digests[environment] == "" {
			r.digests[environment] = template.EnvironmentDigest(environment)
		}
		made.environment, made.environmentDigest = environment, r.digests[environment]
	}
	code, hasPackage := r.Packages.Code(spec.Package.Reference)
	inventory := fission.Inventory{HasEnvironment: func(fission.Reference) bool { return hasEnvironment }, HasPackage: func(fission.Reference) bool { return hasPackage }}
	if why := fission.WhyCannotRun(function, inventory, fission.OwnPools); why != "" {
		return code, &slots.Cause{Reason: reasons.NotServed, Message: why}
	}
	if code.Build != "" {
		return code, causef(reasons.PackageNotBuilt, "Function %s cannot start a pod: the build status of its Package is %s. See: fission package info --name %s.",
			function.Name, quote(code.Build), spec.Package.Reference.Name)
	}
	return code, nil
}
