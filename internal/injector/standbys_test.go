package injector

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
)

func TestScalingTheStandbysByHandIsUndone(t *testing.T) {
	config, executor := configOf(t, "settings: {standbys: {replicas: 2}}"), deploymentOf(stockPod(fission.Executor))
	_, shape, err := config.Standby(&executor.Spec.Template)
	require.NoError(t, err)
	scaled := &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: executor.Namespace, Name: names.Standbys, Annotations: map[string]string{standbyShapeAnnotation: shape}},
		Spec:       appsv1.DeploymentSpec{Replicas: new(int32(5))},
	}
	client := fake.NewSimpleClientset(scaled)

	require.NoError(t, syncStandbys(t.Context(), client, config, []*appsv1.Deployment{executor, scaled}))

	now, err := client.AppsV1().Deployments(scaled.Namespace).Get(t.Context(), scaled.Name, metav1.GetOptions{})
	require.NoError(t, err)
	assert.EqualValues(t, 2, *now.Spec.Replicas)
}
