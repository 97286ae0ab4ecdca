package unserved

import (
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/fission"
)

func deployment(c fission.Component, replicas int32) *appsv1.Deployment {
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: "fission", Name: c.Svc, Labels: map[string]string{fission.SvcLabel: c.Svc}},
		Spec:       appsv1.DeploymentSpec{Replicas: &replicas, Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{ServiceAccountName: c.Account()}}},
	}
}

func TestEachCauseComesWithItsFix(t *testing.T) {
	deployments := []*appsv1.Deployment{deployment(fission.Timer, 1), deployment(fission.KubeWatcher, 0), deployment(fission.KEDA, 1)}
	why := func(lacksKEDA bool, components ...fission.Component) string {
		return newInstallation(deployments, lacksKEDA).whyNoneCanServe(components)
	}
	assert.Empty(t, why(true, fission.Timer))
	assert.Empty(t, why(false, fission.Kafka, fission.KEDA), "one component is enough")
	assert.Contains(t, why(false, fission.Canary), "set canaryDeployment.enabled=true")
	assert.Contains(t, why(false, fission.BuilderMgr), "restore its Deployment")
	assert.Contains(t, why(false, fission.KubeWatcher), "kubectl scale -n fission deployment/kubewatcher --replicas=1")
	assert.Regexp(t, "kafka.enabled=true.* KEDA is not installed", why(true, fission.Kafka, fission.KEDA))
}
