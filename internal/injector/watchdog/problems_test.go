package watchdog

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"nswatcher/agent/worker/demand"
	"nswatcher/internal/api/heartbeat"
	"nswatcher/internal/fission"
)

// problemsOf judges one component, whose Lease was last renewed so long ago.
func problemsOf(c fission.Component, age time.Duration, beat string) []problem {
	leases := leaseAt("1", start, beat)
	leases[0].Name = heartbeat.LeaseName(c)
	return renewals{}.findProblems([]fission.Component{c}, leases, start.Add(age))
}

func uses(c fission.Component) []demand.Demand {
	return []demand.Demand{{ServedBy: []fission.Component{c}}}
}

func TestAnOptionalComponentAffectsOnlyItsUsers(t *testing.T) {
	for reason, problems := range map[string]func(fission.Component) []problem{
		ReasonSilent: func(c fission.Component) []problem { return problemsOf(c, time.Hour, "") },
		ReasonFaulty: func(c fission.Component) []problem { return problemsOf(c, 0, `{"faults":["It may not."]}`) },
	} {
		assert.Equal(t, reason, sidecarsCondition(problems(fission.Timer), uses(fission.Timer)).Reason)
		assert.Zero(t, sidecarsCondition(problems(fission.Timer), uses(fission.KubeWatcher)))
		assert.Zero(t, sidecarsCondition(problems(fission.BuilderMgr), nil))
		assert.Equal(t, reason, sidecarsCondition(problems(fission.Executor), nil).Reason)
		assert.Equal(t, reason, sidecarsCondition(problems(fission.Router), nil).Reason)
	}
}

func TestAnUnusedSilentComponentHidesNoOtherProblem(t *testing.T) {
	problems := append(problemsOf(fission.Timer, time.Hour, ""), problemsOf(fission.Executor, 0, `{"faults":["It may not."]}`)...)
	assert.Equal(t, ReasonFaulty, sidecarsCondition(problems, nil).Reason)
}

func TestEveryNamespaceNeedsTheBuilderManagerOfFission127(t *testing.T) {
	assert.Equal(t, ReasonSilent, sidecarsCondition(problemsOf(fission.BuilderMgr, time.Hour, `{"serving":"tenants"}`), nil).Reason)
}

func TestAllAreAffectedWhileTheUsersAreUnknown(t *testing.T) {
	neverStarted, err := demand.TimeTriggers.Watch(&rest.Config{})
	require.NoError(t, err)
	problems := widenIfUnsynced(problemsOf(fission.Timer, time.Hour, ""), []demand.Watch{neverStarted})
	assert.Equal(t, ReasonSilent, sidecarsCondition(problems, nil).Reason)
}
