package watchdog

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/fission"
	"nswatcher/internal/injection"
)

func storagePod(pruner string, phase corev1.PodPhase) []*corev1.Pod {
	return []*corev1.Pod{{
		ObjectMeta: metav1.ObjectMeta{Namespace: "faas", Name: "old", Labels: map[string]string{fission.SvcLabel: fission.Storage.Svc}},
		Spec: corev1.PodSpec{ServiceAccountName: fission.Storage.Account(), Containers: []corev1.Container{{
			Name: fission.Storage.Container,
			Env:  []corev1.EnvVar{{Name: injection.PrunerEnv, Value: pruner}, {Name: fission.ResourceNamespacesEnv, Value: "static"}},
		}}},
		Status: corev1.PodStatus{Phase: phase},
	}}
}

func TestFissionsPrunerIsReportedWhereItDeletes(t *testing.T) {
	for _, on := range []string{"true", "", "off"} {
		pruners := injection.FissionPruners(storagePod(on, corev1.PodRunning))
		assert.Regexp(t, "^Pod old runs .* run: nswatcher check", archivesCondition(pruners, "team-a").Message)
		assert.Zero(t, archivesCondition(pruners, "static"))
	}
	assert.Empty(t, injection.FissionPruners(storagePod("false", corev1.PodRunning)))
	assert.Empty(t, injection.FissionPruners(storagePod("true", corev1.PodPending)))
}
