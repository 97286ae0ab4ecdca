package exclusive

import (
	"errors"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nswatcher/integration/lab"
)

func TestABadCollectorHoldsNothingUp(t *testing.T) {
	lab.Use(t, lab.Install{})
	lab.StopDaemon(t, "collector")
	lab.Managed(t)

	// Now the collector takes connections and never answers.
	silent, err := new(net.ListenConfig).Listen(t.Context(), "tcp", lab.NodeIP+":4317")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, silent.Close()) })
	lab.Managed(t)

	// An exporter that was waited for would take its whole timeout of ten seconds.
	agent := lab.Agent(t, lab.ComponentPod(t, "executor"))
	agent.Signal(t, syscall.SIGTERM)
	lab.Within(t, 8*time.Second, "the sidecar to stop with spans pending", func() error {
		if agent.Alive() {
			return errors.New("it still runs")
		}
		return nil
	})
	lab.Managed(t)
	lab.Settle(t)
}
