package check

import (
	"context"
	"errors"
	"slices"

	"nswatcher/internal/api/reasons"
	"nswatcher/internal/cli/install"
	"nswatcher/internal/fission"
	"nswatcher/internal/settings"
	"nswatcher/routerbridge/routes"
)

const ignoredCheck check = "ignored"

// plannedServing is how the version named by --fission-version would serve namespaces, or else how the installed one does.
func (c *cluster) plannedServing() fission.Serving {
	if c.fissionVersion == "" || c.serving() == fission.ProvisionOnly {
		return c.serving()
	}
	serving, _ := fission.ServingFor(c.fissionVersion, "dynamic")
	return serving
}

// ignoredSettings lists each value and annotation in use that has no effect where Fission serves the namespaces.
func (c *cluster) ignoredSettings(ctx context.Context) []finding {
	serving := c.plannedServing()
	if serving != fission.ByTenants && serving != fission.ProvisionOnly {
		return nil
	}
	const because = "because Fission's own components serve every namespace"
	verb := "has"
	isUpgrade := c.serving() == fission.BySidecars
	if isUpgrade {
		verb = "would have"
	}
	var findings []finding
	for _, value := range c.injected.Settings.OnlyForSidecars() {
		findings = append(findings, ignoredCheck.warn("the value %s %s no effect, %s", value, verb, because).withFix("remove it from nswatcher's Helm values"))
	}
	namespaces, err := c.namespaces()
	if err != nil {
		return append(findings, ignoredCheck.unknown("which annotations are in use", err))
	}
	for _, namespace := range namespaces {
		keys := settings.AnnotationsOnlyForSidecars(namespace.Annotations)
		if serving == fission.ProvisionOnly {
			keys = append(settings.IgnoredAnnotations(namespace.Annotations), slices.DeleteFunc([]string{routes.ConfineAnnotation, routes.HostsAnnotation}, func(key string) bool { return namespace.Annotations[key] == "" })...)
		}
		for _, key := range keys {
			findings = append(findings, ignoredCheck.warn("the annotation %s of namespace %s %s no effect, %s", key, namespace.Name, verb, because).withFix("remove it"))
		}
	}
	if isUpgrade && !errors.Is(c.installErr, install.ErrNotInstalled) {
		findings = append(findings, c.triggersServedAfterUpgrade(ctx)...)
	}
	return orPass(findings, ignoredCheck.pass("every value and annotation in use has its effect"))
}

// triggersServedAfterUpgrade finds the triggers that the router bridge refuses today. Fission 1.27 would serve them, because
// the admission policy does not check triggers that already exist.
func (c *cluster) triggersServedAfterUpgrade(ctx context.Context) []finding {
	table, _, err := c.loadRoutes(ctx)
	if err != nil {
		return []finding{ignoredCheck.unknown("which HTTPTriggers are refused today", err)}
	}
	var findings []finding
	var verdicts []routes.Verdict
	for _, namespace := range slices.Sorted(slices.Values(table.Managed())) {
		verdicts = append(verdicts, table.Verdicts(namespace)...)
	}
	for _, v := range verdicts {
		if v.IsRefusal() && v.Reason != reasons.FunctionNotFound {
			findings = append(findings, ignoredCheck.fail("HTTPTrigger %s/%s is refused today as %s, but Fission %s would serve it", v.Trigger.Namespace, v.Trigger.Name, v.Reason, c.fissionVersion).
				withSymptom("it may take the requests of another namespace").withFix("correct or delete it before the upgrade. %s", v.Message))
		}
	}
	return findings
}
