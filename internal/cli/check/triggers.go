package check

import (
	"context"
	"maps"
	"slices"
	"time"

	"nswatcher/internal/api/reasons"
	"nswatcher/internal/cli/health"
	"nswatcher/internal/fission"
	"nswatcher/routerbridge/routes"
)

const triggerCheck check = "trigger"

func (t tenant) httpTriggers(ctx context.Context) []finding {
	if t.serving() == fission.ByTenants {
		return append(t.httpTriggerFunctions(ctx), t.unconfinedTriggers(ctx)...)
	}
	if t.serving() != fission.BySidecars {
		return t.httpTriggerFunctions(ctx)
	}
	table, _, err := t.loadRoutes(ctx)
	if err != nil {
		return []finding{triggerCheck.unknown("which HTTPTriggers are served", err)}
	}
	var findings []finding
	for _, verdict := range table.Verdicts(t.Name) {
		findings = append(findings, verdictFinding(verdict))
	}
	return findings
}

// unconfinedTriggers finds triggers that were created before the namespace was confined. Admission does not check existing objects.
func (t tenant) unconfinedTriggers(ctx context.Context) []finding {
	triggers, err := fission.HTTPTriggers.List(ctx, t.config, t.Name)
	if err != nil {
		return nil // httpTriggerFunctions reports this error.
	}
	alone := map[string]routes.Namespace{t.Name: {State: routes.Managed, Annotations: t.Annotations}}
	var findings []finding
	for _, v := range routes.Load(routes.Rules{Routes: t.injected.Settings.RoutesInForce()}, alone, triggers, nil).Verdicts(t.Name) {
		if v.Reason == reasons.RouteOutsideConfinement {
			findings = append(findings, triggerCheck.fail("HTTPTrigger %s is outside the namespace's confinement, and Fission serves it", v.Trigger.Name).
				withSymptom("it may take the requests of another namespace").withFix("%s", v.Message))
		}
	}
	return findings
}

func verdictFinding(verdict routes.Verdict) finding {
	if verdict.Reason == "" {
		return triggerCheck.pass("HTTPTrigger %s is routed", verdict.Trigger.Name)
	}
	if !verdict.IsRefusal() {
		return triggerCheck.warn("HTTPTrigger %s loses some of its requests: %s", verdict.Trigger.Name, verdict.Reason).withFix("%s", verdict.Message)
	}
	return triggerCheck.fail("HTTPTrigger %s is refused: %s", verdict.Trigger.Name, verdict.Reason).
		withSymptom("its requests get HTTP 404, or reach another function").withFix("%s", verdict.Message)
}

// httpTriggerFunctions only checks that each HTTPTrigger's function exists. It is used when the router bridge does not route the namespace.
func (t tenant) httpTriggerFunctions(ctx context.Context) []finding {
	return checkTriggers(ctx, t, fission.Kind[triggerSpec](fission.HTTPTriggers), only(fission.Router))
}

// triggerSpec holds the fields, from any kind of trigger, that say which function it calls and which component serves it.
type triggerSpec struct {
	Function  fission.FunctionReference `json:"functionref"`
	MQTKind   string                    `json:"mqtkind"`
	QueueType string                    `json:"messageQueueType"`
}

func (t tenant) otherTriggers(ctx context.Context) []finding {
	return slices.Concat(
		checkTriggers(ctx, t, fission.Kind[triggerSpec]{Name: "TimeTrigger", Resource: "timetriggers"},
			only(fission.Timer)),
		checkTriggers(ctx, t, fission.Kind[triggerSpec]{Name: "KubernetesWatchTrigger", Resource: "kuberneteswatchtriggers"},
			only(fission.KubeWatcher)),
		checkTriggers(ctx, t, fission.Kind[triggerSpec]{Name: "MessageQueueTrigger", Resource: "messagequeuetriggers"},
			func(spec triggerSpec) []fission.Component {
				return fission.QueueComponents(spec.MQTKind, spec.QueueType)
			}))
}

func only(component fission.Component) func(triggerSpec) []fission.Component {
	return func(triggerSpec) []fission.Component { return []fission.Component{component} }
}

func checkTriggers(ctx context.Context, t tenant, kind fission.Kind[triggerSpec], servedBy func(triggerSpec) []fission.Component) []finding {
	triggers, err := kind.List(ctx, t.config, t.Name)
	var functions []*fission.Function
	if err == nil && len(triggers) > 0 {
		if err = t.workloadsErr; err == nil || t.developer {
			functions, err = fission.Functions.List(ctx, t.config, t.Name)
		}
	}
	if err != nil {
		return []finding{triggerCheck.unknown("the state of its "+kind.Name+"s", err)}
	}
	var events health.Events
	if len(triggers) > 0 && kind.Name != fission.HTTPTriggers.Name {
		events, _ = health.ReadEvents(ctx, t.client, t.Name) // They only add a warning.
	}
	var findings []finding
	for _, trigger := range triggers {
		warning, _ := events.LastWarning(trigger)
		candidates := servedBy(trigger.Spec)
		component := candidates[max(0, slices.IndexFunc(candidates, func(c fission.Component) bool { return slices.Contains(t.installed(), c) }))]
		called := []string{trigger.Spec.Function.Name}
		if weights := trigger.Spec.Function.Weights; len(weights) > 0 {
			called = slices.Sorted(maps.Keys(weights))
		}
		absent := slices.DeleteFunc(called, func(name string) bool {
			return slices.ContainsFunc(functions, func(f *fission.Function) bool { return f.Name == name })
		})
		switch {
		case !t.developer && !slices.Contains(t.installed(), component):
			findings = append(findings, triggerCheck.fail("%s %s needs Fission's %s, which is not installed or is scaled to zero", kind.Name, trigger.Name, component.Name).
				withSymptom("it never fires").withFix("enable that component in Fission's Helm values"))
		case len(absent) > 0:
			findings = append(findings, triggerCheck.fail("%s %s calls the function %q, which does not exist", kind.Name, trigger.Name, absent[0]).
				withSymptom("its calls get HTTP 404").withFix("create the function, or correct the trigger"))
		case warning != nil && warning.Reason != reasons.NotServed:
			findings = append(findings, triggerCheck.warn("%s %s had the Warning %s, %s ago: %s", kind.Name, trigger.Name, warning.Reason, ago(warning.Time, time.Now()), warning.Message))
		case t.developer:
			findings = append(findings, triggerCheck.pass("%s %s has its function", kind.Name, trigger.Name))
		default:
			findings = append(findings, triggerCheck.pass("%s %s has its function, and the %s to serve it", kind.Name, trigger.Name, component.Name))
		}
	}
	return findings
}
