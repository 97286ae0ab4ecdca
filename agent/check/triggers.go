package check

import (
	"context"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/agent/sidecar"
	"nswatcher/internal/fission"
	"nswatcher/routerbridge"
)

const triggerCheck check = "trigger"

func (t tenant) httpTriggers(ctx context.Context) []finding {
	if t.serving() == fission.ByTenants {
		return append(t.httpCallers(ctx), t.escapedTriggers(ctx)...)
	}
	if t.serving() != fission.ByShards {
		return t.httpCallers(ctx)
	}
	verdicts, err := t.judgeRoutes(ctx)
	if err != nil {
		return []finding{triggerCheck.unknown("which HTTPTriggers are served", err)}
	}
	var findings []finding
	for _, verdict := range verdicts {
		if verdict.Trigger.Namespace == t.Name {
			findings = append(findings, verdictFinding(verdict))
		}
	}
	return findings
}

// escapedTriggers finds those that were stored before the namespace was confined, since admission judges only writes.
func (t tenant) escapedTriggers(ctx context.Context) []finding {
	triggers, err := fission.HTTPTriggers.List(ctx, t.config, t.Name)
	if err != nil {
		return nil // httpCallers says that they are unknown.
	}
	alone := map[string]routerbridge.Namespace{t.Name: {Standing: routerbridge.Managed, Annotations: t.Annotations}}
	var findings []finding
	for _, v := range routerbridge.Judge(routerbridge.Rules{Routes: t.injected.Settings.RoutesInForce()}, alone, triggers, nil) {
		if v.Reason == routerbridge.ReasonRouteConfined {
			findings = append(findings, triggerCheck.fail("HTTPTrigger %s is outside the namespace's confinement, and Fission serves it", v.Trigger.Name).
				causing("it may take the requests of another namespace").curedBy("%s", v.Message))
		}
	}
	return findings
}

func verdictFinding(verdict routerbridge.Verdict) finding {
	if verdict.Reason == "" {
		return triggerCheck.pass("HTTPTrigger %s is routed", verdict.Trigger.Name)
	}
	return triggerCheck.fail("HTTPTrigger %s is refused: %s", verdict.Trigger.Name, verdict.Reason).
		causing("its requests get HTTP 404, or reach another function").curedBy("%s", verdict.Message)
}

// httpCallers is for a router with no bridge in front of it, where only the function can be missing.
func (t tenant) httpCallers(ctx context.Context) []finding {
	return callers(ctx, t, fission.Kind[callerSpec](fission.HTTPTriggers), func(callerSpec) fission.Component { return fission.Router })
}

// judgeRoutes needs every namespace's triggers, since they share one URL space.
func (c *cluster) judgeRoutes(ctx context.Context) ([]routerbridge.Verdict, error) {
	namespaces, err := c.namespaces()
	if err != nil {
		return nil, err
	}
	triggers, err := fission.HTTPTriggers.List(ctx, c.config, metav1.NamespaceAll)
	if err != nil {
		return nil, err
	}
	functions, err := fission.Functions.List(ctx, c.config, metav1.NamespaceAll)
	if err != nil {
		return nil, err
	}
	login, err := c.loginPath(ctx)
	if err != nil {
		return nil, err
	}

	standings := map[string]routerbridge.Namespace{}
	phaseOf := c.phases(namespaces...)
	for _, namespace := range namespaces {
		if phaseOf(namespace.Name) == sidecar.Managed {
			standings[namespace.Name] = routerbridge.Namespace{Standing: routerbridge.Managed, Annotations: namespace.Annotations}
		}
	}
	for _, name := range c.executorEnv().StaticNamespaces() {
		standings[name] = routerbridge.Namespace{Standing: routerbridge.Static}
	}
	return routerbridge.Judge(routerbridge.Rules{Routes: c.injected.Settings.RoutesInForce(), LoginPath: login}, standings, triggers, functions), nil
}

// loginPath is empty while Fission's authentication is off.
func (c *cluster) loginPath(ctx context.Context) (string, error) {
	features, err := c.client.CoreV1().ConfigMaps(c.home).Get(ctx, "feature-config", metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	return routerbridge.LoginPath([]byte(features.Data["config.yaml"]))
}

// callerSpec is what any kind of trigger needs in order to fire.
type callerSpec struct {
	Function fission.FunctionReference `json:"functionref"`
	MQTKind  string                    `json:"mqtkind"`
}

func (t tenant) otherTriggers(ctx context.Context) []finding {
	return slices.Concat(
		callers(ctx, t, fission.Kind[callerSpec]{Name: "TimeTrigger", Resource: "timetriggers"},
			func(callerSpec) fission.Component { return fission.Timer }),
		callers(ctx, t, fission.Kind[callerSpec]{Name: "KubernetesWatchTrigger", Resource: "kuberneteswatchtriggers"},
			func(callerSpec) fission.Component { return fission.KubeWatcher }),
		callers(ctx, t, fission.Kind[callerSpec]{Name: "MessageQueueTrigger", Resource: "messagequeuetriggers"},
			func(spec callerSpec) fission.Component {
				if spec.MQTKind == "keda" {
					return fission.KEDA
				}
				return fission.Kafka
			}))
}

func callers(ctx context.Context, t tenant, kind fission.Kind[callerSpec], servedBy func(callerSpec) fission.Component) []finding {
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
	var findings []finding
	for _, trigger := range triggers {
		component, called := servedBy(trigger.Spec), []string{trigger.Spec.Function.Name}
		if weights := trigger.Spec.Function.Weights; len(weights) > 0 {
			called = slices.Sorted(maps.Keys(weights))
		}
		absent := slices.DeleteFunc(called, func(name string) bool {
			return slices.ContainsFunc(functions, func(f *fission.Function) bool { return f.Name == name })
		})
		switch {
		case !t.developer && !slices.Contains(t.installed(), component):
			findings = append(findings, triggerCheck.fail("%s %s needs Fission's %s, which is not installed or is scaled to zero", kind.Name, trigger.Name, component.Name).
				causing("it never fires").curedBy("enable that component in Fission's Helm values"))
		case len(absent) > 0:
			findings = append(findings, triggerCheck.fail("%s %s calls the function %q, which does not exist", kind.Name, trigger.Name, absent[0]).
				causing("its calls get HTTP 404").curedBy("create the function, or correct the trigger"))
		case t.developer:
			findings = append(findings, triggerCheck.pass("%s %s has its function", kind.Name, trigger.Name))
		default:
			findings = append(findings, triggerCheck.pass("%s %s has its function, and the %s to serve it", kind.Name, trigger.Name, component.Name))
		}
	}
	return findings
}
