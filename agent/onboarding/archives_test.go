package onboarding

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
	"nswatcher/internal/mirror"
)

func TestNoNamespaceIsOnboardedWhileFissionsPrunerRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, stop := newModel(t)
		defer stop()
		onboard := func(name string) string {
			m.edit(name, func(ns *corev1.Namespace) { ns.Labels = m.Live.Get().Labels() })
			m.reconcile(name)
			return condition.Find(m.namespaces[name], condition.Provisioned).Reason
		}
		require.Equal(t, reasons.Provisioned, onboard("a"))

		none := m.storagePods
		m.storagePods = mirror.New(listOnly{&corev1.PodList{Items: []corev1.Pod{{
			ObjectMeta: metav1.ObjectMeta{Name: "storage", Labels: map[string]string{fission.SvcLabel: fission.Storage.Svc}},
			Spec:       corev1.PodSpec{ServiceAccountName: fission.Storage.Account(), Containers: []corev1.Container{{Name: fission.Storage.Container}}},
			Status:     corev1.PodStatus{Phase: corev1.PodRunning},
		}}}}, &corev1.Pod{}, nil)
		go m.storagePods.Run(m.ctx)
		assert.Equal(t, reasons.Provisioned, onboard("a"), "a namespace that is served stays so")
		assert.Equal(t, reasons.FissionPrunerRunning, onboard("b"))
		assert.False(t, m.backend.HasOurObjects("b"))

		m.storagePods = none
		assert.Equal(t, reasons.Provisioned, onboard("b"))
	})
}
