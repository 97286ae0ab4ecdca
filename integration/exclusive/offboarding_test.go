package exclusive

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/backup"
)

func TestGraceAndPauseKeepServing(t *testing.T) {
	const values = `
offboarding: {gracePeriod: 1h, pauseCount: 3}
accounts: {imagePullSecrets: [registry], annotations: {cloud.example/identity: tenant}}
`
	lab.Use(t, lab.Install{})
	lab.Configure(t, values)
	served, others := lab.Managed(t), []*lab.Namespace{lab.Managed(t), lab.Managed(t)}
	function := served.Serve(lab.Function{})

	t.Run("both accounts get the chart's values", func(t *testing.T) {
		for _, name := range []string{"fission-fetcher", "fission-builder"} {
			account, err := lab.Kube.CoreV1().ServiceAccounts(served.Name).Get(t.Context(), name, metav1.GetOptions{})
			require.NoError(t, err)
			assert.Equal(t, []corev1.LocalObjectReference{{Name: "registry"}}, account.ImagePullSecrets)
			assert.Equal(t, "tenant", account.Annotations["cloud.example/identity"])
		}
	})

	t.Run("a label that is back in time loses no warm pod", func(t *testing.T) {
		ns := served.For(t)
		warm := lab.Snapshot(t, ns.Name, lab.Warm)
		require.NotEmpty(t, warm)
		ns.Unlabel()
		ns.WaitCondition(lab.Ready, corev1.ConditionFalse, "Offboarding")
		require.NoError(t, lab.Answers(function.Path, http.StatusNotFound, ""))
		ns.Label()
		ns.WaitReady()
		require.NoError(t, lab.Answers(function.Path, http.StatusOK, function.Code))
		assert.Equal(t, warm, lab.Snapshot(t, ns.Name, lab.Warm))
	})

	t.Run("six namespaces with copies of a tenant's objects do not trip the pause", func(t *testing.T) {
		backup.RequireCopiesAreIgnored(t, served.For(t))
	})

	lab.Configure(t, "selector: fission.io/manged=true")
	for _, ns := range append(others, served) {
		assert.Contains(t, ns.WaitCondition(lab.Provisioned, corev1.ConditionTrue, "OffboardingPaused").Message, "kubectl annotate namespace "+ns.Name)
		assert.Equal(t, corev1.EventTypeWarning, ns.WaitEvent("OffboardingPaused", "").Type)
	}
	lab.WaitServed(t, function.Path, function.Code)

	for _, ns := range others {
		ns.Annotate("nswatcher.fission.io/offboard", "confirmed")
		ns.WaitCondition(lab.Provisioned, corev1.ConditionFalse, "Offboarding")
	}
	lab.Consistently(t, 2*time.Second, "the one that nobody confirmed is still served", func() error {
		return lab.Answers(function.Path, http.StatusOK, function.Code)
	})
	served.WaitReady()
}
