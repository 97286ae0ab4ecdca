package router

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
	"nswatcher/internal/lifecycle"
	"nswatcher/internal/report"
	"nswatcher/internal/settings"
	"nswatcher/routerbridge/routes"
)

// newHolder has just won the Lease. Namespace "a" has that condition, and so many triggers that lack their function.
func newHolder(written condition.Condition, orphans int) (*refusalReporter, *corev1.Namespace, *record.FakeRecorder) {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "a"}}
	namespace.Status.Conditions = []condition.Condition{written}
	recorder, ignore := record.NewFakeRecorder(100), func(string) {}
	n := &refusalReporter{
		table:      routes.NewTable(routes.Rules{Routes: settings.Default().Routes}, ignore),
		namespaces: lifecycle.NewNamespaces(settings.Default(), nil, ignore),
		reporter:   report.Reporter{Recorder: recorder},
		changed:    ignore,
	}
	n.namespaces.Observe(nil, namespace)
	n.table.SetNamespace("a", routes.Namespace{State: routes.Managed})
	for i := range orphans {
		name := fmt.Sprint("t", i)
		n.table.SetTrigger(&fission.HTTPTrigger{
			ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: name, UID: types.UID(name)},
			Spec:       fission.HTTPTriggerSpec{RelativeURL: "/" + name, Method: "GET", Function: fission.FunctionReference{Type: "name", Name: "fn"}},
		})
	}
	return n, namespace, recorder
}

func sweep(t *testing.T, n *refusalReporter, times int) {
	t.Helper()
	for range times {
		n.sweep(t.Context())
	}
}

func TestAPassingProblemIsNotReported(t *testing.T) {
	n, namespace, recorder := newHolder(condition.Condition{}, 1)
	sweep(t, n, 1)
	n.table.SetFunction("a", "fn", "uid")
	sweep(t, n, 2)
	assert.Empty(t, recorder.Events)
	assert.Zero(t, n.summary(namespace).Count)
}

func TestEachProblemIsReportedOnceAcrossHolders(t *testing.T) {
	const orphans = maxWarnings + 5
	n, namespace, recorder := newHolder(condition.Condition{}, orphans)
	sweep(t, n, 2)
	assert.Len(t, recorder.Events, maxWarnings)
	sweep(t, n, 3)
	assert.Len(t, recorder.Events, orphans)
	written := n.summary(namespace)
	assert.Contains(t, describe("a", written), "t0 (FunctionNotFound), t1 (FunctionNotFound), t10 (FunctionNotFound) and 22 more")

	n, namespace, recorder = newHolder(condition.ForRefusals(written), orphans)
	assert.Equal(t, written, n.summary(namespace), "the message does not flap before the first sweep")
	sweep(t, n, 3)
	assert.Equal(t, written, n.summary(namespace))
	assert.Empty(t, recorder.Events)
}

func TestANewHolderReportsWhatAnEarlierVersionMissed(t *testing.T) {
	n, _, recorder := newHolder(condition.True(condition.Routed, reasons.TriggerSetRegistered, "Registered. Not served: t0 (FunctionNotFound); for the cures run nswatcher check a."), 2)
	sweep(t, n, 3)
	assert.Len(t, recorder.Events, 1)
}
