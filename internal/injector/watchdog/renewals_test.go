package watchdog

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/api/heartbeat"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
	"nswatcher/provisioner/contract"
)

var executor = []fission.Component{fission.Executor, fission.Storage}

func withFault(fault string) string {
	return fmt.Sprintf(`{"contract":%q,"faults":[%q]}`, contract.Digest(), fault)
}

func leaseAt(version string, renewed time.Time, beat string) []coordinationv1.Lease {
	return []coordinationv1.Lease{{
		ObjectMeta: metav1.ObjectMeta{Name: "nswatcher-executor", ResourceVersion: version, Annotations: map[string]string{heartbeat.Annotation: beat}},
		Spec:       coordinationv1.LeaseSpec{RenewTime: new(metav1.NewMicroTime(renewed))},
	}}
}

func TestSilenceIsTimedByOurOwnClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, start := renewals{}, time.Now()
		assert.Empty(t, p.findProblems(executor, leaseAt("1", start, "")))
		time.Sleep(time.Hour)
		assert.Empty(t, p.findProblems(executor, leaseAt("2", start, "")), "it was renewed, by a clock that is behind")

		time.Sleep(silenceTimeout + time.Second)
		verdict := sidecarsCondition(p.findProblems(executor, leaseAt("2", start, "")), nil)
		assert.Equal(t, corev1.ConditionUnknown, verdict.Status)
		assert.Contains(t, verdict.Message, "Lease of executor for")
	})
}

func TestANewWatchdogSeesAnOldSilence(t *testing.T) {
	assert.Equal(t, reasons.SidecarSilent, sidecarsCondition(problemsOf(fission.Executor, time.Hour, ""), nil).Reason)
}

func TestAnOutageIsNotHeldAgainstTheSidecars(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, start := renewals{}, time.Now()
		p.findProblems(executor, leaseAt("1", start, ""))
		for range 100 {
			time.Sleep(pollInterval)
			p.resetTimeouts()
		}
		time.Sleep(pollInterval)
		assert.Empty(t, p.findProblems(executor, leaseAt("1", start, "")))
	})
}

func TestFaultsReachTheConditionUnlessTheSidecarIsOfAnotherRelease(t *testing.T) {
	verdict := sidecarsCondition(problemsOf(fission.Executor, 0, withFault("It may not list namespaces.")), nil)
	assert.Equal(t, reasons.SidecarLacksRights, verdict.Reason)
	assert.Contains(t, verdict.Message, "It may not list namespaces.")
	assert.Empty(t, problemsOf(fission.Executor, 0, `{"faults":["It may not list namespaces."]}`))
}

func TestASlowAPIServerNeitherFakesNorHidesSilence(t *testing.T) {
	for _, latency := range []time.Duration{2 * time.Second, 4 * time.Second, 5 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			// Each renewal is a read and a write. The sidecar stops after the twentieth.
			period, began := heartbeat.Interval+2*latency, time.Now()
			stops := began.Add(20 * period)
			list := func(ctx context.Context, _ metav1.ListOptions) (*coordinationv1.LeaseList, error) {
				renewed := began.Add(min(time.Since(began), stops.Sub(began)).Truncate(period))
				select {
				case <-ctx.Done():
				case <-time.After(latency):
				}
				return &coordinationv1.LeaseList{Items: leaseAt(renewed.String(), renewed, "")}, ctx.Err()
			}
			for p := (renewals{}); ; time.Sleep(pollInterval) {
				problems, err := p.check(t.Context(), list, executor)
				require.NoError(t, err)
				require.Less(t, time.Since(stops), 2*silenceTimeout, "the silence went unnoticed")
				if len(problems) > 0 {
					assert.Greater(t, time.Since(stops), silenceTimeout, "a working sidecar was called silent")
					return
				}
			}
		})
	}
}
