package shared

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/cli"
	"nswatcher/integration/lab/routing"
)

func TestLogsFollowOneTenantThroughAllComponents(t *testing.T) {
	lab.Parallel(t)
	c, neighbour := cli.New(t, lab.Managed(t)), lab.Managed(t)
	routing.Serve(c.Namespace)
	routing.Serve(neighbour)
	fromShard := func(component string) string {
		return `^\[` + lab.ComponentPod(t, component).Name + `\] \{"shard":"` + c.Name + `"`
	}
	printed := lab.Run(t, "nswatcher", "logs", c.Name)
	require.NoError(t, statusMatches(printed, `^\[`+lab.ComponentPod(t, "executor").Name+`\] .*"reason":"Provisioned"`))
	assert.NotContains(t, printed, neighbour.Name)

	output, err := os.Create(filepath.Join(t.TempDir(), "output"))
	require.NoError(t, err)
	follow := exec.CommandContext(t.Context(), "nswatcher", "logs", c.Name, "--follow", "--tail", "0")
	follow.Stdout, follow.Stderr = output, output
	require.NoError(t, follow.Start())
	require.NoError(t, output.Close())
	c.AddQuietWatchTrigger()
	lab.Eventually(t, "the kubewatcher's lines", func() error { return statusMatches(lab.ReadFile(t, output.Name()), fromShard("kubewatcher")) })
	require.NoError(t, follow.Process.Signal(os.Interrupt))
	require.NoError(t, follow.Wait())
}

func TestAShardsNormalStopLogsNoError(t *testing.T) {
	lab.Parallel(t)
	c := cli.New(t, lab.Managed(t))
	c.AddQuietWatchTrigger()
	c.WaitEvent("ShardStarted", "kubewatcher")
	logged := len(lab.Run(t, "nswatcher", "logs", c.Name, "--prefix=false"))
	c.Unlabel()
	c.WaitShards("kubewatcher", 0)
	c.WaitEvent("Offboarded", "")
	afterwards := lab.Run(t, "nswatcher", "logs", c.Name, "--prefix=false")[logged:]
	assert.Contains(t, afterwards, "Offboarded")
	assert.NotContains(t, afterwards, "stacktrace")
}
