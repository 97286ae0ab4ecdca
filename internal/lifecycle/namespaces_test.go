package lifecycle

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/names"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/settings"
)

type state struct {
	label, reason string
	age           time.Duration
	confirmed     bool
	terminating   bool
}

type world struct {
	*Namespaces
	version int
	changed map[string]bool
}

func newWorld() *world {
	s := settings.Default()
	s.ProtectedNamespaces, s.Offboarding.PauseCount = []string{"vault"}, 3
	w := &world{changed: map[string]bool{}}
	w.Namespaces = NewNamespaces(s, "fission")
	w.OnChange(func(name string) { w.changed[name] = true })
	w.SetStatic([]string{"default"}, []string{"fission-function"})
	return w
}

func (w *world) object(name string, s state) *corev1.Namespace {
	w.version++
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, ResourceVersion: strconv.Itoa(w.version)}}
	if s.label != "" {
		namespace.Labels = map[string]string{"fission.io/managed": s.label}
	}
	if s.confirmed {
		namespace.Annotations = map[string]string{names.OffboardAnnotation: names.OffboardConfirmed}
	}
	if s.terminating {
		namespace.DeletionTimestamp = new(metav1.Now())
	}
	if s.reason != "" {
		namespace.Status.Conditions = []condition.Condition{{Type: condition.Provisioned, Reason: s.reason, LastTransitionTime: metav1.NewTime(time.Now().Add(-s.age))}}
	}
	return namespace
}

func (w *world) set(name string, s state) { w.Observe(nil, w.object(name, s)) }

func (w *world) phaseOf(name string) Phase {
	_, phase := w.Get(name)
	return phase
}

func TestPhases(t *testing.T) {
	for _, test := range []struct {
		name  string
		state state
		want  Phase
	}{
		{"plain", state{}, Ignored},
		{"near-miss", state{label: "True"}, Ignored},
		{"labelled", state{label: "true"}, Managed},
		{"terminating", state{label: "true", reason: "Provisioned", terminating: true}, Ignored},
		{"default", state{label: "true"}, Static},
		{"kube-system", state{label: "true"}, Protected},
		{"fission", state{label: "true"}, Protected},
		{"fission-function", state{label: "true"}, Protected},
		{"vault", state{label: "true"}, Protected},
		{"vault", state{reason: reasons.NamespaceProtected}, Expired},
		{"just-unlabelled", state{reason: "Provisioned", age: time.Hour}, Leaving},
		{"in-grace", state{reason: reasons.Offboarding, age: time.Minute}, Leaving},
		{"past-grace", state{reason: reasons.Offboarding, age: time.Hour}, Expired},
		{"labelled-again", state{label: "true", reason: reasons.Offboarding, age: time.Hour}, Managed},
		{"paused", state{reason: reasons.OffboardingPaused, age: time.Hour}, Managed},
		{"confirmed", state{reason: reasons.OffboardingPaused, age: time.Hour, confirmed: true}, Leaving},
	} {
		w := newWorld()
		w.set(test.name, test.state)
		assert.Equal(t, test.want, w.phaseOf(test.name), test.name)
	}
}

func TestOffboardingPausesOnlyForManyThatAreALargeShare(t *testing.T) {
	w := newWorld()
	for i := range 8 {
		w.set(fmt.Sprint(i), state{label: "true", reason: "Provisioned"})
	}
	for i := range 3 {
		w.set(fmt.Sprint(i), state{reason: reasons.Offboarding})
	}
	assert.Equal(t, Leaving, w.phaseOf("0"), "three of eight")
	w.set("3", state{reason: "Provisioned"})
	assert.Equal(t, Managed, w.phaseOf("3"), "four of eight")
	assert.Equal(t, Managed, w.phaseOf("0"), "those in their grace period are taken back too")
}

func TestOurOwnWriteIsNotUndoneByAnOlderEvent(t *testing.T) {
	w := newWorld()
	w.set("a", state{label: "true"})
	older, written := w.object("a", state{label: "true"}), w.object("a", state{label: "true", reason: "Provisioned"})
	w.Wrote(written)
	w.Observe(nil, older)
	got, _ := w.Get("a")
	assert.Same(t, written, got)

	w.Observe(written, nil)
	w.Wrote(w.object("a", state{label: "true"}))
	assert.Equal(t, Ignored, w.phaseOf("a"), "a late reply brings no deleted namespace back")
}

// A restarted sidecar must agree with one that saw every event, and no change of phase may go untold.
func TestPhasesFollowFromTheClusterAlone(t *testing.T) {
	states := rapid.Custom(func(t *rapid.T) state {
		return state{
			label:       rapid.SampledFrom([]string{"", "", "true"}).Draw(t, "label"),
			reason:      rapid.SampledFrom([]string{"", "Provisioned", reasons.Offboarding, reasons.OffboardingPaused}).Draw(t, "reason"),
			age:         rapid.SampledFrom([]time.Duration{0, time.Hour}).Draw(t, "age"),
			confirmed:   rapid.IntRange(0, 5).Draw(t, "confirmed") == 5,
			terminating: rapid.IntRange(0, 9).Draw(t, "terminating") == 9,
		}
	})
	all := []string{"a", "b", "c", "d", "e", "f", "default", "vault"}
	rapid.Check(t, func(t *rapid.T) {
		live, cluster, phases := newWorld(), map[string]state{}, map[string]Phase{}
		for range 40 {
			name := rapid.SampledFrom(all).Draw(t, "name")
			cluster[name] = states.Draw(t, "state")
			clear(live.changed)
			live.set(name, cluster[name])

			restarted := newWorld()
			for name, s := range cluster {
				restarted.set(name, s)
			}
			for name := range cluster {
				phase := live.phaseOf(name)
				require.Equal(t, restarted.phaseOf(name), phase, name)
				require.True(t, phase == phases[name] || live.changed[name], "%s became %s untold", name, phase)
				phases[name] = phase
			}
		}
	})
}

// A sidecar that was given new settings must agree with one that started with them.
func TestConfigureEqualsARestart(t *testing.T) {
	anySettings := rapid.Custom(func(t *rapid.T) settings.Settings {
		s := settings.Default()
		s.Selector = "fission.io/managed=" + rapid.SampledFrom([]string{"true", "blue"}).Draw(t, "selected")
		s.ProtectedNamespaces = rapid.SliceOfN(rapid.SampledFrom([]string{"0", "1"}), 0, 2).Draw(t, "protected")
		s.Offboarding.PauseCount, s.Offboarding.PausePercent = rapid.IntRange(1, 4).Draw(t, "count"), rapid.IntRange(0, 100).Draw(t, "percent")
		s.Offboarding.GracePeriod.Duration = rapid.SampledFrom([]time.Duration{time.Minute, 2 * time.Hour}).Draw(t, "grace")
		return s
	})
	anyState := rapid.Custom(func(t *rapid.T) state {
		return state{
			label:  rapid.SampledFrom([]string{"", "true", "blue"}).Draw(t, "label"),
			reason: rapid.SampledFrom([]string{"", "Provisioned", reasons.Offboarding}).Draw(t, "reason"),
			age:    time.Hour,
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		live, cluster := newWorld(), map[string]state{}
		for range 4 {
			for i, s := range rapid.SliceOfN(anyState, 1, 8).Draw(t, "states") {
				cluster[fmt.Sprint(i)] = s
				live.set(fmt.Sprint(i), s)
			}
			now := anySettings.Draw(t, "settings")
			clear(live.changed)
			live.Configure(now)

			restarted := &world{Namespaces: NewNamespaces(now, "fission")}
			for name, s := range cluster {
				restarted.set(name, s)
			}
			for name := range cluster {
				require.Equal(t, restarted.phaseOf(name), live.phaseOf(name), name)
				require.True(t, live.changed[name], name)
			}
		}
	})
}

func TestABadAnnotationLeavesTheLastGoodValue(t *testing.T) {
	w := newWorld()
	annotate := func(uid types.UID, suspended, inFlight string, conditions ...condition.Condition) settings.Tenant {
		namespace := w.object("a", state{label: "true"})
		namespace.UID, namespace.Status.Conditions = uid, conditions
		namespace.Annotations = map[string]string{settings.SuspendedAnnotation: suspended, settings.MaxInFlightAnnotation: inFlight}
		trimNamespace(namespace)
		w.Observe(nil, namespace)
		return w.Tenant("a")
	}
	good := settings.Tenant{Suspended: true, MaxInFlight: 3}

	assert.Equal(t, good, annotate("first", "true", "3"))
	assert.Equal(t, good, annotate("first", "maybe", "many"))
	assert.Zero(t, annotate("second", "maybe", "many"), "a namespace inherits nothing from one of the same name")

	w = newWorld()
	assert.True(t, annotate("first", "maybe", "3", condition.False(condition.Routed, reasons.Suspended, "")).Suspended, "a restart keeps a suspension")
}

func TestUnderFluxASuspensionLastsUntilItIsSetToFalse(t *testing.T) {
	for _, byFlux := range []bool{true, false} {
		w := newWorld()
		annotate := func(annotations map[string]string, routed condition.Condition) bool {
			namespace := w.object("a", state{label: "true"})
			namespace.Annotations, namespace.Status.Conditions = annotations, []condition.Condition{routed}
			if byFlux {
				namespace.Labels["kustomize.toolkit.fluxcd.io/name"] = "tenants"
			}
			w.Observe(nil, namespace)
			return w.Tenant("a").Suspended
		}
		served, suspended := condition.True(condition.Routed, "", ""), condition.False(condition.Routed, reasons.Suspended, "")
		assert.True(t, annotate(map[string]string{settings.SuspendedAnnotation: "true"}, served))
		assert.Equal(t, byFlux, annotate(nil, suspended))
		w = newWorld()
		assert.Equal(t, byFlux, annotate(nil, suspended), "after a restart")
		assert.False(t, annotate(map[string]string{settings.SuspendedAnnotation: "false"}, suspended))
		assert.False(t, annotate(nil, served))
	}
}
