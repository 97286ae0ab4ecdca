package check

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"nswatcher/internal/install"
	"nswatcher/internal/names"
	"nswatcher/internal/settings"
)

const annotationsCheck check = "annotations"

// readSettings follows the sidecars: the ConfigMap's settings, or else its last good ones. The injector decides a pod's shape.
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
		return []finding{id.fail("ConfigMap %s/%s is refused: %v", c.home, names.Product, c.settingsErr).
			causing("the last good settings stay in force, and this report goes by them").curedBy("correct %s in it, or run `helm upgrade` with valid values", settings.ConfigMapKey)}
	}
	return []finding{id.pass("ConfigMap %s/%s holds valid settings", c.home, names.Product)}
}

// allAnnotations leaves a namespace that the user has named to its own section.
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
		findings = append(findings, annotationsCheck.warn("namespace %s has an annotation with a bad value", namespace.Name).curedBy("%s", fault))
	}
	return findings
}
