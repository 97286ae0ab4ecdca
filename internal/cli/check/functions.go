package check

import (
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/cli/health"
	"nswatcher/internal/fission"
)

const functionsCheck check = "functions"

// functions reports the state of each Function. It also works on a namespace that is not managed yet.
func (t tenant) functions(ctx context.Context) []finding {
	pools := t.pools(t.Name)
	if t.developer && condition.IsTrue(t.Namespace, condition.Routed) && !condition.RecordOf(t.Namespace).ServedByFission {
		pools = fission.OwnPools
	}
	snapshot, err := t.readFunctions(ctx, t.Name)
	if err != nil {
		return []finding{functionsCheck.unknown("whether each Function has its Environment and its Package", err)}
	}
	if t.pre {
		return orPass(brokenFunctions(snapshot.Broken(t.Name, pools)), functionsCheck.pass("every Function has its Environment and its Package"))
	}
	if err := snapshot.ReadStates(ctx); err != nil {
		return append(brokenFunctions(snapshot.Broken(t.Name, pools)), functionsCheck.unknown("whether its Functions can start", err))
	}
	var findings []finding
	for _, function := range snapshot.Functions(t.Name, pools) {
		findings = append(findings, functionFinding(function, time.Now()))
	}
	return orPass(findings, functionsCheck.pass("it has no Functions"))
}

func (c *cluster) readFunctions(ctx context.Context, namespace string) (*health.Snapshot, error) {
	return health.ReadSpecs(ctx, health.Clients{Config: c.config, Client: c.client, Metadata: c.metadata}, namespace)
}

func brokenFunctions(faults []string) (findings []finding) {
	for _, fault := range faults {
		findings = append(findings, functionsCheck.fail("%s", fault).withSymptom(callsFail))
	}
	return findings
}

const callsFail = "it has no ready pod, so calls to it fail"

func functionFinding(function health.Function, now time.Time) finding {
	failure, symptom := function.LastFailure, callsFail
	if function.ReadyPods > 0 {
		symptom = fmt.Sprintf("only the pods that it already has can answer (%d ready)", function.ReadyPods)
	}
	switch {
	case function.IsStopped() && !failure.Time.IsZero():
		return functionsCheck.fail("%s (%s, %s ago)", failure.Message, failure.Reason, ago(failure.Time, now)).withSymptom(symptom).
			withFix("remove the cause, and call the function again")
	case function.IsStopped():
		return functionsCheck.fail("%s (%s)", failure.Message, failure.Reason).withSymptom(symptom)
	case function.State == health.Building:
		return functionsCheck.warn("%s", failure.Message).withSymptom(symptom)
	}
	found := functionsCheck.pass("Function %s is %s, with %d of %d pods ready", function.Name, function.State, function.ReadyPods, function.Pods)
	if failure != nil {
		found.Message += fmt.Sprintf("; its last failure was %s, %s ago", failure.Reason, ago(failure.Time, now))
	}
	found.isListed = true
	return found
}

func ago(then metav1.Time, now time.Time) string {
	return duration.HumanDuration(max(0, now.Sub(then.Time)))
}

// staticFunctions checks the static namespaces that the user did not name. It only warns, because they may never be migrated.
func (c *cluster) staticFunctions(ctx context.Context) []finding {
	if !c.pre || c.workloadsErr != nil {
		return nil
	}
	unnamed := slices.DeleteFunc(c.executorEnv().StaticNamespaces(), func(name string) bool { return slices.Contains(c.namedTenants(), name) })
	return slices.Concat(parallelMap(unnamed, func(name string) []finding {
		snapshot, err := c.readFunctions(ctx, name)
		if err != nil {
			return []finding{functionsCheck.unknown("whether the Functions of static namespace "+name+" can be migrated", err).skippedIfForbidden()}
		}
		var findings []finding
		for _, fault := range snapshot.Broken(name, c.pools(name)) {
			findings = append(findings, functionsCheck.warn("in static namespace %s, %s", name, fault))
		}
		return findings
	})...)
}

func (c *cluster) pools(namespace string) fission.Pools {
	serving := c.plannedServing()
	switch {
	case serving == fission.ByTenants || serving == fission.ProvisionOnly:
		return fission.SharedPools
	case c.developer || c.isStatic(namespace):
		return fission.OwnPoolsOnceMigrated
	default:
		return fission.OwnPools
	}
}
