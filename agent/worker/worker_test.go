package worker

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/fission"
	"nswatcher/internal/lifecycle"
)

func TestEveryComponentWithoutARoleOfItsOwnHasASpec(t *testing.T) {
	for _, c := range fission.Components {
		_, has := componentSpecs[c]
		assert.Equal(t, c.ServesNamespaces && c != fission.Executor && c != fission.Router && c != fission.Timer, has, c.Name)
	}
}

func namespaceWith(holding ...corev1.NamespaceConditionType) *corev1.Namespace {
	namespace := &corev1.Namespace{}
	for _, kind := range holding {
		namespace.Status.Conditions = append(namespace.Status.Conditions, condition.True(kind, "", ""))
	}
	return namespace
}

func TestAShardRunsOnlyForWorkInAServedNamespace(t *testing.T) {
	served := namespaceWith(condition.Provisioned, condition.Routed)
	work := fission.Need{ServedBy: []fission.Component{fission.BuilderMgr}}
	build := fission.Need{ServedBy: work.ServedBy, Underway: true}
	for name, c := range map[string]struct {
		namespace *corev1.Namespace
		phase     lifecycle.Phase
		need      fission.Need
		want      decision
	}{
		"work":                    {served, lifecycle.Managed, work, run},
		"another component's":     {served, lifecycle.Managed, fission.Need{ServedBy: []fission.Component{fission.Timer}}, sleep},
		"impossible work":         {served, lifecycle.Managed, fission.Need{Impossible: "no"}, sleep},
		"not routed":              {namespaceWith(condition.Provisioned), lifecycle.Managed, work, stop},
		"not provisioned":         {namespaceWith(), lifecycle.Managed, work, stop},
		"a repair is blocked":     {namespaceWith(condition.Routed), lifecycle.Managed, work, finish},
		"static":                  {served, lifecycle.Static, build, stop},
		"protected":               {served, lifecycle.Protected, work, stop},
		"leaving":                 {served, lifecycle.Leaving, work, stop},
		"leaving during a build":  {served, lifecycle.Leaving, build, finish},
		"unrouted during a build": {namespaceWith(condition.Provisioned), lifecycle.Managed, build, finish},
		"expired during a build":  {served, lifecycle.Expired, build, stop},
	} {
		assert.Equal(t, c.want, decide(fission.BuilderMgr, c.namespace, c.phase, []fission.Need{c.need}), name)
	}
}

func TestAShardSeesOnlyItsOwnNamespace(t *testing.T) {
	const passed = http.StatusTeapot
	handler := confine("a")(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(passed) }))
	ended, end := context.WithCancel(t.Context())
	end()
	for target, want := range map[string]int{
		"/api/v1/namespaces/a/pods?watch=true":                 passed,
		"/apis/fission.io/v1/namespaces/a/packages/namespaces": passed,
		"/apis/fission.io/v1/namespaces/ab/environments/go":    http.StatusNotFound,
		"/api/v1/namespaces/b/services/x/namespaces/a/":        http.StatusNotFound,
		"/api/v1/namespaces/a/../b/secrets":                    http.StatusNotFound,
		"/api/v1/secrets":                                      http.StatusNotFound,
		"/api/v1/namespaces/b/pods?watch=true":                 http.StatusOK,
		"/api/v1/pods?watch=true":                              http.StatusOK,
	} {
		response := httptest.NewRecorder()
		handler.ServeHTTP(response, httptest.NewRequestWithContext(ended, http.MethodGet, target, nil))
		assert.Equal(t, want, response.Code, target)
	}
}

func TestAShardThatHoldsEventsOutlastsASuspensionAndTheGracePeriod(t *testing.T) {
	unrouted := namespaceWith(condition.Provisioned)
	for component, want := range map[fission.Component]decision{fission.Kafka: finish, fission.KubeWatcher: finish, fission.Canary: stop, fission.KEDA: stop} {
		needs := []fission.Need{{ServedBy: []fission.Component{component}}}
		assert.Equal(t, want, decide(component, unrouted, lifecycle.Managed, needs), component.Name)
		assert.Equal(t, want, decide(component, unrouted, lifecycle.Leaving, needs), component.Name)
		assert.Equal(t, stop, decide(component, unrouted, lifecycle.Expired, needs), component.Name)
		assert.Equal(t, stop, decide(component, unrouted, lifecycle.Leaving, nil), component.Name)
	}
}
