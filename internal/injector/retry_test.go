package injector

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"nswatcher/internal/fission"
)

func TestOnlyWorkloadsThatLackAPodAreRetried(t *testing.T) {
	refused, whole, router := deploymentOf(stockPod(fission.Timer)), deploymentOf(stockPod(fission.Executor)), deploymentOf(stockPod(fission.Router))
	refused.Status.Conditions = []appsv1.DeploymentCondition{{Type: appsv1.DeploymentReplicaFailure}}
	short := &appsv1.DaemonSet{
		ObjectMeta: router.ObjectMeta, Spec: appsv1.DaemonSetSpec{Template: router.Spec.Template},
		Status: appsv1.DaemonSetStatus{DesiredNumberScheduled: 2, CurrentNumberScheduled: 1},
	}
	client := fake.NewSimpleClientset(refused, whole, short)

	require.NoError(t, touchWorkloadsMissingPods(t.Context(), client, "faas"))
	var touched []string
	for _, action := range client.Actions() {
		if patch, isPatch := action.(clienttesting.PatchAction); isPatch {
			touched = append(touched, patch.GetName())
			assert.NotContains(t, string(patch.GetPatch()), "template", "which would replace the pods")
		}
	}
	assert.Equal(t, []string{"timer", "router"}, touched)
}
