package faults

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/cli"
	"nswatcher/integration/lab/echo"
)

const (
	takeoverLimit = 40 * time.Second
	// lapse is how long a new pod must watch a Lease that had not lapsed when its holder was evicted.
	lapse = 20 * time.Second
)

// nodeLost evicts the executor and the builder manager at once, which is the worst case. It evicts the timer
// only when its Lease has lapsed, as Kubernetes would.
func nodeLost(t *testing.T, s *Scene) {
	node := lab.SecondNode(t)
	node.Move("executor", "timer", "buildermgr")
	executor, timer, builds := lab.ComponentPod(t, "executor"), lab.ComponentPod(t, "timer"), lab.ComponentPod(t, "buildermgr")
	for _, function := range s.functions() {
		lab.WaitServed(t, function.Path, function.Code)
	}
	var work backgroundWork
	if s.Tenant != nil {
		work = startBackgroundWork(t)
	}

	s.strike(t)
	node.Cut()
	evict(t, executor, builds)
	if s.Tenant == nil {
		s.keepCalling(t, takeoverLimit) // The node stays away about as long as with nswatcher, since calls to it hang until then.
		evict(t, timer)
		node.Heal()
		awaitGone(t, executor)
		return
	}

	// Each of these needs a new sidecar, however warm the functions are.
	cold, source := s.Tenant.Deploy(lab.Function{}), work.Build("built")
	lab.WaitServed(t, cold.Path, cold.Code)
	assert.Less(t, time.Since(s.since), takeoverLimit, "a cold start after the eviction")
	awaitSuccessor(t, builds, "holds the builder manager's Lease", holdsLease(t))
	assert.Less(t, time.Since(s.since), takeoverLimit, "the builder manager's takeover")

	lab.Eventually(t, "the timer's Lease to lapse", func() error {
		if age := time.Since(leaseOf(t, "timer").RenewTime.Time); age < 28*time.Second {
			return fmt.Errorf("it was renewed %s ago", age)
		}
		return nil
	})
	evict(t, timer)
	evicted := time.Now()
	work.awaitTick(t, false)
	assert.Less(t, time.Since(evicted), lapse, "the first tick after the timer's eviction")
	cli.New(t, work.Namespace).WaitBuild(source, fv1.BuildStatusSucceeded)

	oldTimersTicks := func() []echo.Request {
		return slices.DeleteFunc(work.ticks(), func(tick echo.Request) bool { return !fromSecondNode(tick) })
	}
	audit, beforeTheCut := lab.StartAudit(t), len(oldTimersTicks())
	node.Heal()
	old := []*corev1.Pod{executor, timer, builds}
	for _, pod := range old {
		awaitGone(t, pod)
	}
	for _, write := range audit.Writes("") {
		byOldPod := slices.ContainsFunc(old, func(pod *corev1.Pod) bool { return pod.Name == write.Pod })
		harmless := write.Code >= http.StatusBadRequest || write.Resource == "events" || strings.HasSuffix(write.Resource, "reviews") || strings.Contains(write.URI, "dryRun")
		// Fission's own executor and builder manager have no fence, and serve the static namespaces.
		hosts := write.Namespace == lab.StaticNamespace || write.Namespace == metav1.NamespaceDefault
		assert.False(t, byOldPod && !harmless && !hosts, "%s changed something after its node came back: %s", write.Pod, write)
	}
	assert.Len(t, oldTimersTicks(), beforeTheCut, "the old timer's queued ticks were delivered")
}

// backgroundWork is a tenant with a timer and a builder.
type backgroundWork struct {
	*lab.Namespace
	function string
}

func startBackgroundWork(t *testing.T) backgroundWork {
	t.Helper()
	ns := lab.Managed(t)
	work := backgroundWork{Namespace: ns, function: ns.Function(lab.Function{Code: lab.Record}).Name}
	ns.Environment("built", lab.WithBuilder, func(e *fv1.Environment) { e.Spec.Poolsize = 0 })
	_, err := lab.Fission.CoreV1().TimeTriggers(ns.Name).Create(t.Context(), &fv1.TimeTrigger{
		ObjectMeta: ns.Meta(""), Spec: fv1.TimeTriggerSpec{Cron: "@every 1s", Method: http.MethodPost, FunctionReference: lab.Ref(work.function)},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	work.awaitTick(t, true)
	return work
}

// ticks are those that the function's current pod has had.
func (w backgroundWork) ticks() []echo.Request { return w.Calls(w.function) }

func fromSecondNode(tick echo.Request) bool {
	return strings.HasPrefix(tick.Header.Get("X-Forwarded-For"), lab.SecondNodePods)
}

func (w backgroundWork) awaitTick(t *testing.T, onSecondNode bool) {
	t.Helper()
	lab.Eventually(t, "a tick", func() error {
		if !slices.ContainsFunc(w.ticks(), func(tick echo.Request) bool { return fromSecondNode(tick) == onSecondNode }) {
			return errors.New("none has come from that node")
		}
		return nil
	})
}
