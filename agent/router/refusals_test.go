package router

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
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
	n := newRefusalReporter(routes.NewTable(routes.Rules{Routes: settings.Default().Routes}, ignore),
		lifecycle.NewNamespaces(settings.Default(), "fission"), report.Reporter{Recorder: recorder}, ignore, func(time.Duration) {})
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

func review(t *testing.T, n *refusalReporter, times int) {
	t.Helper()
	for range times {
		n.review(t.Context(), true)
		time.Sleep(refusalDelay)
	}
}

func TestAPassingProblemIsNotReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, namespace, recorder := newHolder(condition.Condition{}, 1)
		review(t, n, 1)
		n.table.SetFunction("a", "fn", "uid")
		review(t, n, 2)
		assert.Empty(t, recorder.Events)
		assert.Zero(t, n.summary(namespace).Count)
	})
}

func TestEachProblemIsReportedOnceAcrossHolders(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const orphans = 25
		n, namespace, recorder := newHolder(condition.Condition{}, orphans)
		review(t, n, 2)
		assert.Len(t, recorder.Events, 20, "one burst")
		review(t, n, 3)
		assert.Len(t, recorder.Events, orphans)
		written := n.summary(namespace)
		assert.Contains(t, describe("a", written), "t0 (FunctionNotFound), t1 (FunctionNotFound), t10 (FunctionNotFound) and 22 more")

		n, namespace, recorder = newHolder(condition.ForRefusals(written), orphans)
		assert.Equal(t, written, n.summary(namespace), "the message does not flap before the first review")
		review(t, n, 3)
		assert.Equal(t, written, n.summary(namespace))
		assert.Empty(t, recorder.Events)
	})
}

func TestANewHolderReportsWhatTheLastOneMissed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, _, recorder := newHolder(condition.ForRefusals(condition.Refusals{Count: 1, First: []condition.Refusal{{Name: "t0", Reason: reasons.FunctionNotFound}}}), 2)
		review(t, n, 3)
		assert.Len(t, recorder.Events, 1)
	})
}

func TestAnOverlapGetsAWarningAndIsNoRefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, namespace, recorder := newHolder(condition.Condition{}, 1)
		n.table.SetFunction("a", "fn", "uid")
		n.table.SetNamespace("static", routes.Namespace{State: routes.Static})
		n.table.SetTrigger(&fission.HTTPTrigger{
			ObjectMeta: metav1.ObjectMeta{Namespace: "static", Name: "t"}, Spec: fission.HTTPTriggerSpec{RelativeURL: "/t0", Host: "h", Method: "GET"},
		})
		review(t, n, 3)
		require.Len(t, recorder.Events, 1)
		assert.Contains(t, <-recorder.Events, "Warning "+reasons.RouteOverlap)
		assert.Zero(t, n.summary(namespace).Count)
	})
}
