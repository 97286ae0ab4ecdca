package onboarding

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/record"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
	"nswatcher/internal/settings"
)

// recordEvents returns a function that takes the Events that have been recorded since its last call.
func (m *model) recordEvents() func() []string {
	recorder := record.NewFakeRecorder(100)
	m.Reporter.Recorder, m.warnings.Reporter.Recorder = recorder, recorder
	return func() (events []string) {
		for len(recorder.Events) > 0 {
			events = append(events, <-recorder.Events)
		}
		return events
	}
}

func TestAnAnnotationThatChangesNothingGetsOneWarning(t *testing.T) {
	good := map[string]string{settings.SuspendedAnnotation: "true"}
	bad := map[string]string{settings.MaxInFlightAnnotation: "lots"}
	for name, test := range map[string]struct {
		annotations      map[string]string
		labelled, static bool
		serving          fission.Serving
		want             string
	}{
		"good":                  {annotations: good, labelled: true, serving: fission.BySidecars},
		"not ours":              {annotations: bad, serving: fission.BySidecars},
		"none":                  {labelled: true, static: true, serving: fission.ByTenants},
		"bad":                   {annotations: bad, labelled: true, serving: fission.BySidecars, want: `^Warning AnnotationRefused .*max-in-flight is "lots"`},
		"static":                {annotations: good, labelled: true, static: true, serving: fission.BySidecars, want: `^Warning AnnotationIgnored .*suspended.* own list`},
		"static, unlabelled":    {annotations: bad, static: true, serving: fission.BySidecars, want: `^Warning AnnotationIgnored .*max-in-flight.* own list`},
		"a tenant's suspension": {annotations: good, labelled: true, serving: fission.ByTenants},
		"a tenant's limit":      {annotations: map[string]string{settings.MaxInFlightAnnotation: "1"}, labelled: true, serving: fission.ByTenants, want: `^Warning AnnotationIgnored .*max-in-flight`},
		"provisioning only":     {annotations: good, labelled: true, serving: fission.ProvisionOnly, want: `^Warning AnnotationIgnored .*every namespace in this install`},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				m, stop := newModel(t)
				defer stop()
				m.Serving = test.serving
				takeEvents := m.recordEvents()
				if test.static {
					m.Namespaces.SetStatic([]string{"a"}, nil)
				}
				m.edit("a", func(ns *corev1.Namespace) {
					if ns.Annotations = test.annotations; test.labelled {
						ns.Labels = m.Live.Get().Labels()
					}
				})
				for range 2 {
					namespace, phase := m.Namespaces.Get("a")
					m.warn(m.ctx, namespace, phase)
				}
				if events := takeEvents(); test.want == "" {
					assert.Empty(t, events)
				} else if assert.Len(t, events, 1) {
					assert.Regexp(t, test.want, events[0])
				}
			})
		})
	}
}

func TestOnlyPodsThatWillBeRemovedAreSaidToBe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, stop := newModel(t)
		defer stop()
		m.backend = rbacBackend{Provisioner: m.backend.(rbacBackend).Provisioner}
		m.edit("a", func(ns *corev1.Namespace) { ns.Labels = m.Live.Get().Labels() })
		m.reconcile("a")
		takeEvents := m.recordEvents()
		announcement := func() string {
			m.reconcile("a")
			m.reconcile("a")
			events := takeEvents()
			require.Len(t, events, 1)
			return events[0]
		}

		m.edit("a", func(ns *corev1.Namespace) { ns.Labels = nil })
		assert.Contains(t, announcement(), "the function pods and nswatcher's objects are removed")
		began := condition.Find(m.namespaces["a"], condition.Provisioned).LastTransitionTime

		time.Sleep(2 * time.Second)
		m.Namespaces.SetStatic([]string{"a"}, nil)
		assert.Regexp(t, "^Normal "+reasons.Offboarding+" .* its function pods stay. In .* only its own objects", announcement())
		assert.Equal(t, began, condition.Find(m.namespaces["a"], condition.Provisioned).LastTransitionTime, "the grace period goes on")

		time.Sleep(m.Live.Get().Offboarding.GracePeriod.Duration)
		m.reconcile("a")
		assert.Regexp(t, reasons.Offboarded+" .* its function pods stay", strings.Join(takeEvents(), "\n"))
	})
}
