package manifest

import (
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"nswatcher/integration/lab"
)

// RenderMonitoring decodes the one object that the chart renders with a part of "monitoring" turned on.
func RenderMonitoring[T any](t *testing.T, part string, flags ...string) (object T) {
	t.Helper()
	rendered := lab.Run(t, append([]string{
		"helm", "template", "nswatcher", lab.Path("charts/nswatcher"), "--kube-version", "1.34.0",
		"--show-only", "templates/monitoring.yaml", "--set", "monitoring." + part + ".enabled=true",
	}, flags...)...)
	require.NoError(t, yaml.Unmarshal([]byte(rendered), &object))
	return object
}
