package check

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/cli/health"
)

func TestAFunctionThatCannotRunFailsTheCheck(t *testing.T) {
	for spec, want := range map[string]string{
		function("poolmgr", "a/node", "a/code"):         "^pass",
		function("newdeploy", "other/node", "a/code"):   "^pass",
		function("poolmgr", "a/absent", "a/code"):       "^fail: .* Environment absent does not exist in namespace a",
		function("poolmgr", "a/node", "a/absent"):       "^fail: .* Package absent does not exist in namespace a",
		function("newdeploy", "other/absent", "a/code"): "^fail: .* Environment absent does not exist in namespace other",
		function("poolmgr", "other/node", "a/code"):     "^fail: Function f cannot run: its Environment node is in namespace other",
	} {
		w := world{objects: installedWith(someSettings, managed("a")), fission: map[string]string{
			"a/functions/f": spec, "a/environments/node": "{}", "a/packages/code": "{}", "other/environments/node": "{}",
		}}
		requireOne(t, want, reported(t, w.load(t, options{tenants: []string{"a"}}), functionsCheck))
	}
}

func TestAStaticNamespaceIsCheckedBeforeItIsMigrated(t *testing.T) {
	w := world{objects: installedWith(someSettings, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "static"}}), fission: map[string]string{
		"static/functions/f": function("poolmgr", "default/node", "static/code"), "static/packages/code": "{}", "default/environments/node": "{}",
	}}
	const willStop = "Function f will stop running when its namespace leaves Fission's own list"
	named := []string{"static"}
	requireOne(t, "^fail: "+willStop, reported(t, w.load(t, options{tenants: named}), functionsCheck))
	requireOne(t, "^warn: in static namespace static, "+willStop, reported(t, w.load(t, options{pre: true}), functionsCheck))
	requireOne(t, "^pass", reported(t, w.load(t, options{tenants: named, pre: true, fissionVersion: "1.27.0"}), functionsCheck))

	w.objects = w.objects[1:] // nswatcher is not installed yet.
	requireOne(t, "^fail: "+willStop, reported(t, w.load(t, options{tenants: named, pre: true}), functionsCheck))
}

func TestAFailureFailsTheCheckUntilItIsCleared(t *testing.T) {
	event := func(kind, reason string, age time.Duration) *corev1.Event {
		return &corev1.Event{
			ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: reason}, InvolvedObject: corev1.ObjectReference{UID: "f"},
			Type: kind, Reason: reason, Message: "It is broken.", LastTimestamp: metav1.NewTime(time.Now().Add(-age)),
		}
	}
	w := developerOf()
	w.objects = append(w.objects, event(corev1.EventTypeWarning, "FunctionNotLoaded", 20*time.Minute))
	requireOne(t, `^fail: It is broken. \(FunctionNotLoaded, 20m ago\)`, reported(t, w.load(t, options{hint: "a"}), functionsCheck))

	w.objects = append(w.objects, event(corev1.EventTypeNormal, "FailureCleared", time.Minute))
	requireOne(t, "^pass: Function f is Idle.* FunctionNotLoaded, 20m ago", reported(t, w.load(t, options{hint: "a"}), functionsCheck))
}

func TestARebuildFailsTheCheckOnlyIfNoPodAnswers(t *testing.T) {
	for readyPods, want := range []status{failed, warned} {
		f := health.Function{State: health.Building, ReadyPods: readyPods, LastFailure: &health.Failure{}}
		assert.Equal(t, want, functionFinding(f, time.Now()).Status)
	}
}
