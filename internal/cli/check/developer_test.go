package check

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nswatcher/internal/api/condition"
)

// developerOf sees only the namespace a, which has a working Function f, under a label that is not the default.
func developerOf(more ...condition.Condition) world {
	own := managed("a", condition.True(condition.Provisioned, "Provisioned", ""),
		condition.True(condition.Routed, "TriggerSetRegistered", "Registered."), condition.True(condition.Ready, "Ready", ""))
	own.Status.Conditions = append(own.Status.Conditions, more...)
	own.Labels = map[string]string{"team": "functions"}
	return world{only: "a", objects: installedWith(`{"selector": "team=functions"}`, own, managed("b")), fission: map[string]string{
		"a/functions/f": function("newdeploy", "shared/node", "a/code"), "a/packages/code": "{}",
	}}
}

func TestADeveloperIsNotFailedForWhatTheyMayNotRead(t *testing.T) {
	w := developerOf()
	w.fission["a/httptriggers/t"], w.fission["a/timetriggers/tick"] = trigger("/t", "f"), trigger("", "f")
	for _, o := range []options{{tenants: []string{"a"}}, {hint: "a"}} {
		r := w.load(t, o).report(t.Context())
		var text strings.Builder
		require.NoError(t, r.printText(&text, true))

		assert.Equal(t, passed, r.Status, text.String())
		assert.Contains(t, text.String(), "  skipped you may not read Fission's namespace")
		assert.Contains(t, text.String(), "HTTPTrigger t is routed")
		assert.Contains(t, text.String(), "TimeTrigger tick has its function\n")
		assert.Contains(t, text.String(), "0 failed, 0 unknown, 1 skipped\n")
	}
}

func TestOnlyANamespaceOfTheirOwnMakesADeveloper(t *testing.T) {
	for _, named := range [][]string{nil, {"b"}, {"a", "b"}} {
		assert.Equal(t, unknown, developerOf().load(t, options{tenants: named}).report(t.Context()).Status, named)
	}
	unreported := world{only: "a", objects: installedWith(someSettings, managed("a"))}
	requireOne(t, "^unknown: .*no condition", reported(t, unreported.load(t, options{tenants: []string{"a"}}), labelCheck))
}

func TestAForbiddenPartOfTheirOwnNamespaceIsSkipped(t *testing.T) {
	w := developerOf()
	w.objects = append(w.objects, policyFrom(t, "namespace: a, name: deny", "podSelector: {}"))
	requireOne(t, "^skip: you lack the permissions to tell whether the NetworkPolicies", reported(t, w.load(t, options{hint: "a"}), "network-policy"))
}

func TestADeveloperSeesTheirRefusedTriggers(t *testing.T) {
	warning := func(trigger, reason string) *corev1.Event {
		return &corev1.Event{
			ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: trigger}, InvolvedObject: corev1.ObjectReference{Name: trigger, UID: types.UID(trigger)}, Reason: reason, Message: "Move " + trigger + ".",
		}
	}
	first := []condition.Refusal{{Name: "b", Reason: "RouteConflict"}, {Name: "c", Reason: "FunctionNotFound"}, {Name: "d", Reason: "RouteOutsideConfinement"}}
	known := []string{
		"pass: HTTPTrigger a is routed", "fail: HTTPTrigger b is refused: RouteConflict", "fail: HTTPTrigger c is refused: FunctionNotFound",
		"fail: HTTPTrigger d is refused: RouteOutsideConfinement", "fail: HTTPTrigger e is refused: InvalidRoute",
	}
	for count, rest := range map[int][]string{
		4: {"pass: HTTPTrigger f is routed", "pass: HTTPTrigger g is routed"},
		5: {"fail: the router refuses 1 more of its HTTPTriggers", "warn: HTTPTrigger f may be one of them: its last Warning is RouteConflict"},
	} {
		w := developerOf(condition.ForRefusals(condition.Refusals{Count: count, First: first}))
		for _, name := range strings.Split("abdfg", "") {
			w.fission["a/httptriggers/"+name] = trigger("/"+name, "f")
		}
		w.fission["a/httptriggers/c"], w.fission["a/httptriggers/e"] = trigger("/c", "absent"), trigger("/{id:(a|b)}", "f")
		w.objects = append(w.objects, warning("a", "RouteConflict"), warning("b", "RouteConflict"), warning("f", "RouteConflict"))
		c := w.load(t, options{hint: "a"})

		assert.Equal(t, append(known, rest...), reported(t, c, triggerCheck))
		var text strings.Builder
		require.NoError(t, c.report(t.Context()).printText(&text, true))
		for _, fix := range []string{"Move b.", `The function "absent" does not exist`, "see RouteOutsideConfinement in docs/reference/routing.md"} {
			assert.Contains(t, text.String(), "fix:     "+fix)
		}
	}
}

func TestATriggersWarningIsShownButFailsNothing(t *testing.T) {
	w := developerOf()
	w.fission["a/timetriggers/tick"] = trigger("", "f")
	w.objects = append(w.objects, &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "e"}, InvolvedObject: corev1.ObjectReference{UID: "tick"},
		Type: corev1.EventTypeWarning, Reason: "Late", Message: "It got 500.", LastTimestamp: metav1.Now(),
	})

	requireOne(t, "^warn: TimeTrigger tick had the Warning Late, .* ago: It got 500", reported(t, w.load(t, options{hint: "a"}), triggerCheck))
}

func TestANamespaceThatWasMadeStaticPassesForItsDeveloper(t *testing.T) {
	w := world{only: "a", objects: installedWith(someSettings, managed("a", condition.False(condition.Provisioned, "Offboarding", ""),
		condition.True(condition.Routed, "", ""), condition.ForRecord(condition.Record{ServedByFission: true})))}

	requireOne(t, "^pass: .*Fission itself serves a", reported(t, w.load(t, options{hint: "a"}), "conditions"))
}
