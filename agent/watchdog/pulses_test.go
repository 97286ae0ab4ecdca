package watchdog

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/fission"
	"nswatcher/internal/heartbeat"
)

var (
	start    = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	executor = []fission.Component{fission.Executor, fission.Storage}
)

func leaseAt(version string, renewed time.Time, beat string) []coordinationv1.Lease {
	return []coordinationv1.Lease{{
		ObjectMeta: metav1.ObjectMeta{Name: "nswatcher-executor", ResourceVersion: version, Annotations: map[string]string{heartbeat.Annotation: beat}},
		Spec:       coordinationv1.LeaseSpec{RenewTime: new(metav1.NewMicroTime(renewed))},
	}}
}

func TestSilenceIsTimedByOurOwnClock(t *testing.T) {
	p := pulses{}
	assert.Zero(t, p.judge(executor, leaseAt("1", start, ""), start))
	later := start.Add(time.Hour)
	assert.Zero(t, p.judge(executor, leaseAt("2", start, ""), later), "it was renewed, by a clock that is behind")

	verdict := p.judge(executor, leaseAt("2", start, ""), later.Add(silence+time.Second))
	assert.Equal(t, corev1.ConditionUnknown, verdict.Status)
	assert.Contains(t, verdict.Message, "Lease of executor for")
}

func TestANewWatchdogSeesAnOldSilence(t *testing.T) {
	assert.Equal(t, ReasonSilent, pulses{}.judge(executor, leaseAt("1", start, ""), start.Add(time.Hour)).Reason)
}

func TestAnOutageIsNotHeldAgainstTheSidecars(t *testing.T) {
	p := pulses{}
	p.judge(executor, leaseAt("1", start, ""), start)
	now := start
	for range 100 {
		now = now.Add(pollInterval)
		p.excuse(now)
	}
	assert.Zero(t, p.judge(executor, leaseAt("1", start, ""), now.Add(pollInterval)))
}

func TestFaultsReachTheCondition(t *testing.T) {
	verdict := pulses{}.judge(executor, leaseAt("1", start, `{"faults":["It may not list namespaces."]}`), start)
	assert.Equal(t, ReasonFaulty, verdict.Reason)
	assert.Contains(t, verdict.Message, "It may not list namespaces.")
}
