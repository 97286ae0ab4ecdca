package shared

import (
	"errors"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/cli"
)

func TestAKilledOrPanickingShardIsRestartedAndHurtsNoNeighbour(t *testing.T) {
	lab.Parallel(t)
	victim, neighbour := lab.Managed(t), lab.Managed(t)
	neighbours := neighbour.Serve(lab.Function{})
	victim.AddQuietWatchTrigger()
	neighbour.AddQuietWatchTrigger()
	user, other := cli.New(t, victim), cli.New(t, neighbour).WaitShard("kubewatcher")
	warm := lab.Snapshot(t, neighbour.Name, "functionName="+neighbours.Name)
	traffic := lab.Steady(t, neighbours.Path, neighbours.Code)

	// The Go runtime ends on SIGABRT as on a panic: with its stacks and exit status 2.
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGABRT} {
		shard := user.WaitShard("kubewatcher")
		shard.Signal(t, signal)
		victim.WaitEvent("ShardFailed", "The kubewatcher shard")
		lab.Eventually(t, "another shard", func() error {
			if user.WaitShard("kubewatcher").PID == shard.PID {
				return errors.New("the old one runs")
			}
			return nil
		})
		victim.WaitReady()
	}
	assert.True(t, other.Alive())
	traffic.RequireNoFailure(t)
	assert.Equal(t, warm, lab.Snapshot(t, neighbour.Name, "functionName="+neighbours.Name))
}
