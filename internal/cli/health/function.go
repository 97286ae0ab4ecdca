package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
)

// State is what a call to a function would find.
type State string

// The states.
const (
	// Running has a ready pod.
	Running State = "Running"
	// Starting has pods, none of which is ready yet.
	Starting State = "Starting"
	// Idle has no pod, and nothing is known to stop it from getting one.
	Idle State = "Idle"
	// Building waits for its Package. Only its warm pods answer.
	Building State = "Building"
	// Failing cannot get a pod with its latest code.
	Failing State = "Failing"
)

// Function is the state of one Function. Its JSON form is a public API.
type Function struct {
	Name      string `json:"name"`
	State     State  `json:"state"`
	Pods      int    `json:"pods"`
	ReadyPods int    `json:"readyPods"`
	// LastFailure still holds if the state is Building or Failing. Otherwise it is over.
	LastFailure *Failure `json:"lastFailure,omitempty"`
}

// IsStopped is true unless the function answers, or is expected to, with the last code that was built for it.
func (f Function) IsStopped() bool {
	return f.State == Failing || (f.State == Building && f.ReadyPods == 0)
}

// Failure is why a function does not start, or did not.
type Failure struct {
	Reason  string `json:"reason"`
	Message string `json:"message"`
	// Time is that of the Warning. It is zero for a failure that was read from the objects themselves.
	Time metav1.Time `json:"time,omitzero"`
}

func failuref(reason, format string, values ...any) *Failure {
	return &Failure{Reason: reason, Message: fmt.Sprintf(format, values...)}
}

// Broken gives the cause and the fix for each Function of a namespace whose references are wrong.
func (s *Snapshot) Broken(namespace string, pools fission.Pools) (faults []string) {
	for _, function := range s.functions[namespace] {
		if why := s.whyCannotRun(function, pools); why != "" {
			faults = append(faults, why)
		}
	}
	return faults
}

func (s *Snapshot) whyCannotRun(function *fission.Function, pools fission.Pools) string {
	return fission.WhyCannotRun(function, fission.Inventory{HasEnvironment: s.environments.has, HasPackage: s.packages.has}, pools)
}

// Functions returns the state of each Function of a namespace, sorted by name. It needs ReadStates.
func (s *Snapshot) Functions(namespace string, pools fission.Pools) []Function {
	states := []Function{}
	for _, function := range s.functions[namespace] {
		d := diagnosis{Snapshot: s, Function: function, pools: pools, own: s.workloadOf(function)}
		d.source = d.own
		if d.environment = s.environments.objects[function.Spec.Environment]; d.environment != nil && function.Spec.IsPooled() {
			d.source = s.workloadOf(d.environment)
		}
		states = append(states, d.state())
	}
	slices.SortFunc(states, func(a, b Function) int { return strings.Compare(a.Name, b.Name) })
	return states
}

// diagnosis trusts what the objects show. It relies on a Warning only for what they cannot show, because an Event outlasts its cause.
type diagnosis struct {
	*Snapshot
	*fission.Function
	pools fission.Pools
	// environment is nil if it is missing or may not be read.
	environment *fission.Environment
	// own has the function's pods, and source makes new ones. They differ for a function that uses a pool.
	own, source *workload
}

func (d diagnosis) state() Function {
	f := Function{Name: d.Name, State: Failing, Pods: len(d.own.pods), ReadyPods: d.own.readyPods()}
	build, isBuilding := d.buildFault()
	if f.LastFailure = cmp.Or(d.specFault(), d.inputFault(), build, d.podFault()); f.LastFailure != nil {
		if f.LastFailure == build && isBuilding {
			f.State = Building
		}
		return f
	}
	var holds bool
	switch f.LastFailure, holds = d.lastWarning(); {
	case holds:
	case f.ReadyPods > 0:
		f.State = Running
	case f.Pods > 0:
		f.State = Starting
	default:
		f.State = Idle
	}
	return f
}

func (d diagnosis) specFault() *Failure {
	switch why := d.whyCannotRun(d.Function, d.pools); {
	case d.Spec.Unreadable != "":
		return failuref(reasons.InvalidSpec, "%s", why)
	case why != "":
		return failuref(reasons.NotServed, "%s", why)
	case d.environment == nil || d.isContainer():
		return nil
	case d.environment.Spec.Unreadable != "":
		return failuref(reasons.InvalidSpec, "Function %s cannot run with its Environment %s: %s.", d.Name, d.environment.Name, d.environment.Spec.Unreadable)
	case d.Spec.IsPooled() && d.environment.Spec.PoolReplicas() == 0 && d.own.readyPods() == 0:
		return failuref(reasons.InvalidSpec, "Function %s cannot run: its Environment %s has no pool. Raise poolsize, or use the executor type newdeploy.", d.Name, d.environment.Name)
	default:
		return nil
	}
}

func (d diagnosis) isContainer() bool {
	return d.Spec.Invoke.Execution.ExecutorType == fission.ContainerExecutor
}

func (d diagnosis) inputFault() *Failure {
	missing := func(kind string, existing index[struct{}], references []fission.Reference) *Failure {
		for _, reference := range references {
			if reference.Namespace == d.Namespace && !existing.has(reference) {
				return failuref(reasons.InputMissing, "Function %s cannot run: its %s %s does not exist. Create it, or remove it from the Function.", d.Name, kind, reference.Name)
			}
		}
		return nil
	}
	return cmp.Or(missing("Secret", d.secrets, d.Spec.Secrets), missing("ConfigMap", d.configMaps, d.Spec.ConfigMaps))
}

func (d diagnosis) buildFault() (_ *Failure, isBuilding bool) {
	code := d.packages.objects[d.Spec.Package.Reference.Reference]
	if code == nil || d.isContainer() {
		return nil, false
	}
	switch build := code.Status.Build; {
	case build == "failed":
		return failuref(reasons.PackageNotBuilt, "Function %s cannot start a pod: the build of its Package failed. See: fission -n %s package info --name %s",
			d.Name, code.Namespace, code.Name), false
	case build != "pending" && build != "running":
		return nil, false
	case d.environment != nil && d.environment.Spec.Builder.Image == "" && build == "pending":
		return failuref(reasons.PackageNotBuilt, "Function %s cannot start a pod: its Package %s waits for a build, and its Environment %s has no builder. Set spec.builder.image.",
			d.Name, code.Name, d.environment.Name), false
	default:
		return failuref(reasons.PackageNotBuilt, "Function %s cannot start a pod until its Package %s is built. The build is %s.", d.Name, code.Name, build), true
	}
}

func (d diagnosis) podFault() *Failure {
	fault := d.source.fault()
	if fault == nil || (d.Spec.IsPooled() && d.own.readyPods() > 0) {
		return nil
	}
	return failuref(fault.Reason, "Function %s gets no pod, because %s", d.Name, fault.Message)
}

// lastWarning also looks at the Environment of a function that uses a pool, because a pool that is refused is reported there.
func (d diagnosis) lastWarning() (_ *Failure, holds bool) {
	warning, isCleared := d.events.LastWarning(d.Function)
	if warning != nil && !isCleared && d.stillHolds(warning) {
		return warning, true
	}
	if d.source != d.own {
		if ofPool, _ := d.events.LastWarning(d.environment); ofPool != nil && d.source.deployment == nil && d.stillHolds(ofPool) {
			return ofPool, true
		}
	}
	return warning, false
}

func (d diagnosis) stillHolds(warning *Failure) bool {
	switch warning.Reason {
	case reasons.FetchFailed, reasons.FunctionNotLoaded, reasons.PodNotReached:
		return d.own.readyPods() == 0
	case reasons.InputMissing:
		return len(d.Spec.Secrets) > 0 && !d.secrets.knows(d.Namespace)
	case reasons.InvalidSpec, reasons.PodsRefused, reasons.ObjectConflict:
		return !d.source.hasChangedSince(warning.Time) || (!d.Spec.IsPooled() && !d.own.hasService)
	case reasons.ImageNotPulled:
		return d.own.isScaledToZero() // Otherwise its pods would show it.
	default:
		return false
	}
}
