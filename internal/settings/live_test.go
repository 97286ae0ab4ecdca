package settings

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
)

func parsed(t require.TestingT, document string) Settings {
	s, err := Parse([]byte(document))
	require.NoError(t, err)
	return s
}

var anySettings = rapid.Custom(func(t *rapid.T) Settings {
	one := func(values ...string) string { return rapid.SampledFrom(values).Draw(t, "value") }
	return parsed(t, fmt.Sprintf(`{mode: %s, fissionVersion: %q, telemetry: %s, routes: {engine: %s, drainDelay: %s, drainTimeout: %s, maxHeld: %s},
  workers: %s, logLevel: %s, isolation: %s, isolate: {archives: %s}}`,
		one("auto", "provision-only"), one("", "1.22.0"), one("{}", "{OTEL_A: b}"), one("bridge", "stock"), one("1s", "2s"), one("3s", "4s"), one("5", "6"),
		one("1", "2"), one("info", "debug"), one("none", "strict"), one("null", "true", "false")))
})

func TestARunningPodKeepsItsShapeAndTakesAllElse(t *testing.T) {
	shape := func(s Settings) string {
		return fmt.Sprint(s.Mode, s.FissionVersion, s.Telemetry, s.Routes.DrainDelay, s.Routes.DrainTimeout)
	}
	rest := func(s Settings) string {
		return fmt.Sprint(s.Workers, s.LogLevel, s.Routes.MaxHeld, s.Isolated())
	}
	rapid.Check(t, func(t *rapid.T) {
		pod := anySettings.Draw(t, "pod")
		live, heard := NewLive(pod), pod
		live.Follow(func(now Settings) { heard = now })
		for _, next := range rapid.SliceOfN(anySettings, 1, 4).Draw(t, "changes") {
			live.Set(next)

			require.Equal(t, shape(pod), shape(*live.Get()))
			require.Equal(t, rest(next), rest(*live.Get()))
			require.Equal(t, *live.Get(), heard)
			require.False(t, live.Set(next), "the same settings are no change")
		}
	})
}

func TestAnotherSpellingIsNoChange(t *testing.T) {
	assert.False(t, NewLive(Default()).Set(parsed(t, "{protectedNamespaces: [], shards: {memoryBudget: 2048Mi}}")))
}

func TestWhileStartsTheWorkAnewOnlyWhenItsPartChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		live, log := NewLive(Default()), make(chan string, 10)
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			defer close(log)
			While(ctx, live, func(s Settings) int { return s.Workers }, func(ctx context.Context, workers int) {
				log <- fmt.Sprint("start ", workers)
				if workers != 2 { // Work that ends by itself is not repeated.
					<-ctx.Done()
					time.Sleep(time.Second)
				}
				log <- fmt.Sprint("end ", workers)
			})
		}()
		for _, document := range []string{"logLevel: debug", "workers: 2", "{workers: 2, logLevel: warn}", "workers: 3"} {
			time.Sleep(time.Minute)
			live.Set(parsed(t, document))
		}
		time.Sleep(time.Minute)
		cancel()

		var lines []string
		for line := range log {
			lines = append(lines, line)
		}
		assert.Equal(t, []string{"start 16", "end 16", "start 2", "end 2", "start 3", "end 3"}, lines)
	})
}

func configMapOf(document, lastGood string) *corev1.ConfigMap {
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{LastGoodAnnotation: lastGood}},
		Data:       map[string]string{ConfigMapKey: document},
	}
}

func TestABadConfigMapChangesNothing(t *testing.T) {
	const good, older = "workers: 3", "workers: 2"
	for _, bad := range []string{"", " \n", "null", "# all removed", "{}", "{", "workers: 0", "wokers: 4", "[]"} {
		_, err := Read(configMapOf(bad, good))
		require.Error(t, err, bad)

		running := NewLive(Default())
		running.observe(nil, configMapOf(good, ""))
		running.observe(nil, configMapOf(bad, older))
		running.observe(configMapOf(bad, older), nil)
		assert.Equal(t, 3, running.Get().Workers, bad)

		starting := NewLive(Default())
		starting.observe(nil, configMapOf(bad, ""))
		assert.False(t, starting.Loaded(), bad)
		starting.observe(configMapOf(bad, ""), configMapOf(bad, good))
		assert.Equal(t, 3, starting.Get().Workers, bad)
		assert.Equal(t, good, starting.Document(), bad)
	}
}

func TestTheEndpointNamesTheDocumentInForce(t *testing.T) {
	live := NewLive(Default())
	ask := func() *httptest.ResponseRecorder {
		reply := httptest.NewRecorder()
		live.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/", nil))
		return reply
	}
	assert.Equal(t, http.StatusServiceUnavailable, ask().Code)

	// The second changes only the shape, which Set does not count as a change.
	for _, document := range []string{"workers: 3", "{workers: 3, mode: provision-only}"} {
		live.observe(nil, configMapOf(document, ""))
		assert.Equal(t, fmt.Sprintf("%x\n", sha256.Sum256([]byte(document))), ask().Body.String())
	}
}

func TestARestartedContainerGetsTheLastSettings(t *testing.T) {
	path, pod := filepath.Join(t.TempDir(), "saved"), parsed(t, "routes: {engine: stock}")
	assert.Equal(t, pod, Restore(path, pod))

	live := NewLive(pod)
	live.SaveTo(path)
	live.Set(parsed(t, "{selector: a=b, isolation: strict}"))
	assert.JSONEq(t, string(live.Get().encode()), string(Restore(path, pod).encode()))

	require.NoError(t, os.WriteFile(path, []byte("{"), 0o600))
	assert.Equal(t, pod, Restore(path, pod))
}
