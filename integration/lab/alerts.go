package lab

import (
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
)

// Alert is one of the chart's alerting rules.
type Alert struct {
	Alert, Expr string
	Annotations map[string]string
}

// Alerts reads the chart's rules, by name.
func Alerts(t testing.TB) map[string]Alert {
	t.Helper()
	var file struct{ Groups []struct{ Rules []Alert } }
	require.NoError(t, yaml.Unmarshal([]byte(ReadFile(t, Path("charts/nswatcher/files/alerts.yaml"))), &file))
	alerts := map[string]Alert{}
	for _, group := range file.Groups {
		for _, rule := range group.Rules {
			alerts[rule.Alert] = rule
		}
	}
	require.NotEmpty(t, alerts)
	return alerts
}
