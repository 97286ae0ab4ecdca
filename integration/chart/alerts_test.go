package chart

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/manifest"
)

func TestAlertRules(t *testing.T) {
	t.Parallel()
	const runbooks = "https://example.com/runbooks.md"
	rule := manifest.RenderMonitoring[struct{ Spec json.RawMessage }](t, "rules", "--set", "monitoring.rules.runbookURL="+runbooks)
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "rules.yaml"), rule.Spec, 0o600))
	lab.Run(t, "cp", lab.Path("integration/chart/testdata/alerts.test.yaml"), dir)
	lab.Command{Args: []string{"promtool", "check", "rules", "--lint-fatal", "rules.yaml"}, Dir: dir}.Run(t)
	lab.Command{Args: []string{"promtool", "test", "rules", "alerts.test.yaml"}, Dir: dir}.Run(t)

	var spec struct {
		Groups []struct {
			Rules []struct {
				Alert       string
				Annotations map[string]string
			}
		}
	}
	require.NoError(t, json.Unmarshal(rule.Spec, &spec))
	require.Len(t, spec.Groups, 1)
	manual, cases := lab.ReadFile(t, lab.Path("docs/runbooks.md")), lab.ReadFile(t, filepath.Join(dir, "alerts.test.yaml"))
	for _, alert := range spec.Groups[0].Rules {
		assert.Equal(t, runbooks+"#"+strings.ToLower(alert.Alert), alert.Annotations["runbook_url"])
		assert.True(t, strings.Contains(manual, "\n## "+alert.Alert+"\n"), "%s has no runbook", alert.Alert)
		assert.True(t, strings.Contains(cases, alert.Alert), "no case makes %s fire", alert.Alert)
	}
}
