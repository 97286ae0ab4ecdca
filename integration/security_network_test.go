package integration

import (
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nswatcher/integration/lab"
)

func TestSecurityAFunctionReachesNoShardWhereNetworkPolicyIsEnforced(t *testing.T) {
	lab.Use(t, lab.Install{})
	ns := lab.Managed(t)
	function := ns.Serve(lab.Function{})
	reaches := ns.CallerIn(function.Name).Reaches
	executor := lab.ComponentPod(t, "executor")
	args := lab.Shards(t, executor, ns.Name)[0].Args
	gatewayPort, shardPort := "8890", args[slices.Index(args, "--executorPort")+1]
	require.True(t, reaches(executor.Status.PodIP, gatewayPort) && reaches(executor.Status.PodIP, shardPort), "nothing is enforced yet")

	calls := lab.Steady(t, function.Path, function.Code)
	lab.EnforceNetworkPolicy(t)
	lab.Eventually(t, "the gateway to be closed", func() error {
		if reaches(executor.Status.PodIP, gatewayPort) {
			return errors.New("it is open")
		}
		return nil
	})
	assert.False(t, reaches(executor.Status.PodIP, shardPort), "the shard's own port")
	assert.True(t, reaches(lab.ComponentPod(t, "router").Status.PodIP, "8888"), "the router")
	lab.Managed(t).Serve(lab.Function{})
	calls.RequireNoFailure(t)
}
