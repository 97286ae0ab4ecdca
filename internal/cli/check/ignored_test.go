package check

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nswatcher/internal/injection"
	"nswatcher/internal/settings"
	"nswatcher/routerbridge/routes"
)

func TestAnUpgradeListsAllThatWouldBeIgnored(t *testing.T) {
	suspended, confined := managed("a"), managed("b")
	suspended.Annotations = map[string]string{settings.SuspendedAnnotation: "true", settings.MemoryCapAnnotation: "1Gi"}
	confined.Annotations = map[string]string{routes.ConfineAnnotation: "true"}
	w := world{
		objects: installedWith(`{"shards": {"memoryBudget": "2048Mi", "memoryCap": "64Mi"}}`, suspended, confined),
		fission: map[string]string{"b/httptriggers/out": trigger("/a/x", "f"), "b/httptriggers/in": trigger("/b/x", "f")},
	}

	lines := reported(t, w.load(t, options{pre: true, fissionVersion: "1.27.0"}), ignoredCheck)

	require.Len(t, lines, 3)
	for i, want := range []string{
		"warn: the value shards.memoryCap would have no effect",
		"warn: the annotation nswatcher.fission.io/memory-cap of namespace a would",
		"fail: HTTPTrigger b/out is refused today as RouteOutsideConfinement",
	} {
		assert.Contains(t, lines[i], want)
	}
	assert.Empty(t, reported(t, w.load(t, options{pre: true, fissionVersion: "1.22.1"}), ignoredCheck))
}

func TestHelmValuesGiveThePlannedInjection(t *testing.T) {
	defaults, err := injection.ParseConfig(nil)
	require.NoError(t, err)
	planned, err := plannedInjection("")
	require.NoError(t, err)
	assert.Equal(t, defaults, planned)

	const values = "image: {registry: registry.test/, tag: 1.5}\r\ninjector: {replicas: 3}\r\nsidecar: {resources: {limits: {cpu: 2}}}\r\n"
	path := filepath.Join(t.TempDir(), "values.yaml")
	for _, text := range []string{values, "\ufeff" + values, "---\n# ours\n" + values} {
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		planned, err = plannedInjection(path)
		require.NoError(t, err)
		assert.Equal(t, "registry.test/nswatcher:1.5 2", planned.Image+" "+planned.Resources.Limits.Cpu().String())
	}

	require.NoError(t, os.WriteFile(path, []byte("- a list"), 0o600))
	_, err = plannedInjection(path)
	require.ErrorContains(t, err, "must hold Helm values")
}
