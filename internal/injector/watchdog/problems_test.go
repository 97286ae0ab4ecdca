package watchdog

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"nswatcher/internal/api/heartbeat"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
)

// problemsOf judges one component, whose Lease was last renewed so long ago.
func problemsOf(c fission.Component, age time.Duration, beat string) []problem {
	leases := leaseAt("1", time.Now().Add(-age), beat)
	leases[0].Name = heartbeat.LeaseName(c)
	return renewals{}.findProblems([]fission.Component{c}, leases)
}

func uses(c fission.Component) []fission.Need {
	return []fission.Need{{ServedBy: []fission.Component{c}}}
}

func TestAnOptionalComponentAffectsOnlyItsUsers(t *testing.T) {
	for reason, problems := range map[string]func(fission.Component) []problem{
		reasons.SidecarSilent:      func(c fission.Component) []problem { return problemsOf(c, time.Hour, "") },
		reasons.SidecarLacksRights: func(c fission.Component) []problem { return problemsOf(c, 0, withFault("It may not.")) },
	} {
		assert.Equal(t, reason, sidecarsCondition(problems(fission.Timer), uses(fission.Timer)).Reason)
		assert.Zero(t, sidecarsCondition(problems(fission.Timer), uses(fission.KubeWatcher)))
		assert.Zero(t, sidecarsCondition(problems(fission.BuilderMgr), nil))
		assert.Equal(t, reason, sidecarsCondition(problems(fission.Executor), nil).Reason)
		assert.Equal(t, reason, sidecarsCondition(problems(fission.Router), nil).Reason)
	}
}

func TestAnUnusedSilentComponentHidesNoOtherProblem(t *testing.T) {
	problems := append(problemsOf(fission.Timer, time.Hour, ""), problemsOf(fission.Executor, 0, withFault("It may not."))...)
	assert.Equal(t, reasons.SidecarLacksRights, sidecarsCondition(problems, nil).Reason)
}

func TestAllAreAffectedWhileTheUsersAreUnknown(t *testing.T) {
	neverStarted, err := fission.TimeTriggerNeeds.Watch(&rest.Config{})
	require.NoError(t, err)
	problems := widenIfUnsynced(problemsOf(fission.Timer, time.Hour, ""), []fission.NeedWatch{neverStarted})
	assert.Equal(t, reasons.SidecarSilent, sidecarsCondition(problems, nil).Reason)
}
