package exclusive

import (
	"fmt"
	"testing"
	"time"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/require"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/cli"
)

func TestEachTickIsSentOnceAcrossRollsAndACrash(t *testing.T) {
	lab.Use(t, lab.Install{})
	const period = 4 * time.Second
	r := cli.New(t, lab.Managed(t)).CreateRecorder()
	created := r.TimeTrigger("tick", fv1.TimeTriggerSpec{Cron: "@every " + period.String(), FunctionReference: lab.Ref(r.FunctionName)}).CreationTimestamp.Time
	r.WaitCalls(1, cli.IsTick)

	lab.KillSidecars(t, "timer")
	lab.Settle(t)
	lab.Kubectl(t, "rollout", "restart", "deployment/timer", "deployment/router")
	lab.Settle(t)

	r.WaitCalls(len(r.CallsThat(cli.IsTick))+1, cli.IsTick)
	lab.Eventually(t, "each tick to be sent in phase, or counted as missed", func() error {
		ticks, missed := r.CallsThat(cli.IsTick), 0
		for _, event := range r.Events("TicksMissed") {
			var count int
			_, err := fmt.Sscanf(event.Message, "Missed %d", &count)
			require.NoError(t, err)
			missed += count
		}
		age := ticks[len(ticks)-1].Time.Sub(created)
		require.LessOrEqual(t, len(ticks)+missed, int(time.Since(created)/period), "a tick was doubled")
		if len(ticks)+missed != int(age/period) || age%period > time.Second {
			return fmt.Errorf("after %s, %d were sent and %d missed", age, len(ticks), missed)
		}
		return nil
	})
}
