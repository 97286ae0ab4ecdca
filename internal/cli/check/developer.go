package check

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/fission"
	"nswatcher/internal/settings"
	"nswatcher/routerbridge/routes"
)

// isDeveloper reports whether the user can read a namespace that they named, but not Fission's namespace.
func (c *cluster) isDeveloper(ctx context.Context) bool {
	if c.pre || !apierrors.IsForbidden(c.installErr) || !apierrors.IsForbidden(c.workloadsErr) {
		return false
	}
	return slices.ContainsFunc(c.namedTenants(), func(name string) bool {
		_, err := c.client.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{})
		return err == nil
	})
}

func skipInstall(context.Context) []finding {
	return []finding{check("install").skip("you may not read Fission's namespace, so Fission, the sidecars, their permissions and the shards are not checked")}
}

// checkAsDeveloper relies on the namespace's conditions, because a developer cannot inspect the install.
func (t tenant) checkAsDeveloper(ctx context.Context) []finding {
	label := labelCheck.unknown("whether "+t.Name+" is served", errors.New("nswatcher has written no condition on it")).
		withFix("ask an administrator to run: nswatcher check %s", t.Name)
	checks := []checkFunc{t.pods, t.functions, t.httpTriggersAsDeveloper, t.otherTriggers, t.annotations, t.podSecurity, t.network}
	if slices.ContainsFunc(t.Status.Conditions, condition.IsOurs) {
		label, checks = labelCheck.pass("nswatcher reports on %s", t.Name), slices.Insert(checks, 0, t.conditions)
	}
	findings := []finding{label}
	for _, f := range runAll(ctx, checks...) {
		findings = append(findings, f.skippedIfForbidden())
	}
	return findings
}

// httpTriggersAsDeveloper relies on the router's condition, because a developer cannot see conflicting triggers in other namespaces.
func (t tenant) httpTriggersAsDeveloper(ctx context.Context) []finding {
	if !condition.IsTrue(t.Namespace, condition.Routed) || condition.RecordOf(t.Namespace).ServedByFission {
		return t.httpTriggerFunctions(ctx)
	}
	refusals := condition.RefusedTriggers(t.Namespace)
	verdicts, err := t.judgeOwnTriggers(ctx)
	var findings []finding
	if err != nil {
		findings = append(findings, triggerCheck.unknown("the state of its HTTPTriggers beyond what the router has reported", err))
		for _, refusal := range refusals.First {
			verdicts = append(verdicts, routes.Verdict{Trigger: &fission.HTTPTrigger{ObjectMeta: metav1.ObjectMeta{Name: refusal.Name}}})
		}
	}
	return append(findings, reportedVerdicts(t.Name, verdicts, refusals, t.triggerWarnings(ctx))...)
}

// judgeOwnTriggers finds the triggers that are refused regardless of the settings and of other namespaces.
func (t tenant) judgeOwnTriggers(ctx context.Context) ([]routes.Verdict, error) {
	triggers, err := fission.HTTPTriggers.List(ctx, t.config, t.Name)
	if err != nil {
		return nil, err
	}
	functions, err := fission.Functions.List(ctx, t.config, t.Name)
	if err != nil {
		return nil, err
	}
	alone := map[string]routes.Namespace{t.Name: {State: routes.Managed, Annotations: t.Annotations}}
	return routes.Load(routes.Rules{Routes: settings.Routes{MaxTriggers: math.MaxInt32}}, alone, triggers, functions).Verdicts(t.Name), nil
}

// triggerWarnings lists the Warning Events of HTTPTriggers, newest first. They only add detail, so errors are ignored.
func (t tenant) triggerWarnings(ctx context.Context) []corev1.Event {
	events, err := t.client.CoreV1().Events(t.Name).List(ctx, metav1.ListOptions{FieldSelector: "type=Warning,involvedObject.kind=" + fission.HTTPTriggers.Name})
	if err != nil {
		return nil
	}
	slices.SortFunc(events.Items, func(a, b corev1.Event) int { return b.LastTimestamp.Compare(a.LastTimestamp.Time) })
	return events.Items
}

// reportedVerdicts merges the refusals in the router's condition, which names only the first few, into the verdicts of
// judgeOwnTriggers. Events supply the fix and suggest which other triggers are refused. They are only a hint, because an
// Event remains after the trigger is fixed.
func reportedVerdicts(namespace string, verdicts []routes.Verdict, refusals condition.Refusals, warnings []corev1.Event) []finding {
	var findings []finding
	var undecided []routes.Verdict
	unnamed := refusals.Count - len(refusals.First)
	for _, v := range verdicts {
		named := slices.IndexFunc(refusals.First, func(r condition.Refusal) bool { return r.Name == v.Trigger.Name })
		mayBeUnnamed := len(refusals.First) > 0 && v.Trigger.Name > refusals.First[len(refusals.First)-1].Name
		switch {
		case named >= 0 && refusals.First[named].Reason != v.Reason:
			v.Reason = refusals.First[named].Reason
			v.Message = cmp.Or(warningOf(warnings, v.Trigger, v.Reason).Message, "see "+v.Reason+" in docs/reference/routing.md")
		case mayBeUnnamed && v.Reason != "":
			unnamed--
		case mayBeUnnamed:
			undecided = append(undecided, v)
			continue
		}
		findings = append(findings, verdictFinding(v))
	}
	if unnamed > 0 {
		findings = append(findings, triggerCheck.fail("the router refuses %d more of its HTTPTriggers", unnamed).
			withFix("fix those above and check again, or ask an administrator to run: nswatcher check %s", namespace))
	}
	for _, v := range undecided {
		if unnamed <= 0 {
			findings = append(findings, verdictFinding(v))
		} else if warning := warningOf(warnings, v.Trigger, ""); warning.Reason != "" {
			findings = append(findings, triggerCheck.warn("HTTPTrigger %s may be one of them: its last Warning is %s", v.Trigger.Name, warning.Reason).withFix("%s", warning.Message))
		}
	}
	return findings
}

// warningOf returns the trigger's newest Warning with the reason, or the zero Event. An empty reason matches any.
func warningOf(warnings []corev1.Event, trigger *fission.HTTPTrigger, reason string) corev1.Event {
	for _, event := range warnings {
		about := event.InvolvedObject
		if about.Name == trigger.Name && cmp.Or(trigger.UID, about.UID) == about.UID && cmp.Or(reason, event.Reason) == event.Reason {
			event.Message = condition.WithoutTrace(event.Message)
			return event
		}
	}
	return corev1.Event{}
}
