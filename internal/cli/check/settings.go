package check

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"nswatcher/internal/api/names"
	"nswatcher/internal/cli/install"
	"nswatcher/internal/settings"
)

const annotationsCheck check = "annotations"

// readSettings picks the same settings as the sidecars: those in the ConfigMap, or the last valid ones. Settings that affect
// the pod spec still come from the injector's configuration.
func (c *cluster) readSettings(configMap *corev1.ConfigMap) {
	_, c.settingsErr = settings.Read(configMap)
	if c.settingsErr != nil && configMap.Annotations[settings.LastGoodAnnotation] == "" {
		return
	}
	if live, err := settings.Parse(install.SettingsInForce(configMap)); err == nil {
		c.injected.Settings = live.WithShapeOf(c.injected.Settings)
	}
}

func (c *cluster) validSettings(context.Context) []finding {
	const id check = "settings"
	if c.settingsErr != nil {
		return []finding{id.fail("ConfigMap %s/%s is refused: %v", c.fissionNamespace, names.Product, c.settingsErr).
			withSymptom("the last valid settings stay in effect, and this report uses them").withFix("correct %s in it, or run `helm upgrade` with valid values", settings.ConfigMapKey)}
	}
	return []finding{id.pass("ConfigMap %s/%s holds valid settings", c.fissionNamespace, names.Product)}
}

// allAnnotations skips the namespaces that the user named, because each has its own section in the report.
func (c *cluster) allAnnotations(context.Context) []finding {
	namespaces, err := c.namespaces()
	if err != nil {
		return []finding{annotationsCheck.unknown("whether the namespaces' annotations are valid", err)}
	}
	var findings []finding
	for i := range namespaces {
		if t := (tenant{cluster: c, Namespace: &namespaces[i]}); t.isSelected() && !slices.Contains(c.namedTenants(), t.Name) {
			findings = append(findings, badAnnotations(t.Namespace)...)
		}
	}
	return findings
}

func (t tenant) annotations(context.Context) []finding { return badAnnotations(t.Namespace) }

func badAnnotations(namespace *corev1.Namespace) []finding {
	var findings []finding
	_, faults := settings.ReadTenant(namespace.Annotations, settings.Tenant{})
	for _, fault := range faults {
		findings = append(findings, annotationsCheck.warn("namespace %s has an annotation with a bad value", namespace.Name).withFix("%s", fault))
	}
	return findings
}
