package shared

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/integration/lab"
)

func TestPodsServeAgainAfterTheirAccountIsDeleted(t *testing.T) {
	lab.Parallel(t)
	ns := lab.Managed(t)
	warm := ns.Serve(lab.Function{})
	warmPods := lab.Snapshot(t, ns.Name, lab.Warm)
	var pool map[string]lab.PodState
	lab.Eventually(t, "the pool is refilled", func() error {
		if pool = lab.Snapshot(t, ns.Name, "managed=true"); len(pool) == 0 {
			return fmt.Errorf("no pod in the pool of %s", ns.Name)
		}
		return nil
	})

	ns.Kubectl("delete", "--wait=false", "serviceaccount/fission-fetcher")
	ns.WaitEvent("PodsReplaced", "")
	for name := range pool {
		assert.NotContains(t, lab.Snapshot(t, ns.Name, "managed=true"), name, "a pod with a dead token is still in the pool")
	}
	ns.Serve(lab.Function{Code: "fetched with the new token"})
	require.NoError(t, lab.Answers(warm.Path, 200, warm.Code))
	assert.Subset(t, lab.Snapshot(t, ns.Name, lab.Warm), warmPods, "a warm pod has no more need of its token")
}

func TestOthersObjectsSurvive(t *testing.T) {
	lab.Parallel(t)
	ns := lab.NewNamespace(t)
	accounts := lab.Kube.CoreV1().ServiceAccounts(ns.Name)
	theirs, err := accounts.Create(t.Context(), &corev1.ServiceAccount{
		ObjectMeta:       metav1.ObjectMeta{Name: "fission-fetcher", Annotations: map[string]string{"cloud.example/identity": "reader"}},
		ImagePullSecrets: []corev1.LocalObjectReference{{Name: "registry"}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	requireUntouched := func() {
		now, err := accounts.Get(t.Context(), theirs.Name, metav1.GetOptions{})
		require.NoError(t, err)
		require.Equal(t, theirs, now)
	}

	ns.Label()
	ns.WaitReady()
	ns.Serve(lab.Function{})
	requireUntouched()

	ns.Kubectl("patch", "serviceaccount/fission-builder", "-p",
		`{"metadata":{"labels":{"app.kubernetes.io/managed-by":null},"annotations":{"cloud.example/identity":"builder"}},"imagePullSecrets":[{"name":"added"}]}`)
	ns.WaitEvent("Repaired", "fission-builder")
	requireAdditions := func() {
		builder, err := accounts.Get(t.Context(), "fission-builder", metav1.GetOptions{})
		require.NoError(t, err)
		assert.Equal(t, "builder", builder.Annotations["cloud.example/identity"])
		assert.Equal(t, []corev1.LocalObjectReference{{Name: "added"}}, builder.ImagePullSecrets)
	}
	requireAdditions()

	ns.Unlabel()
	lab.WaitClean(t, ns)
	requireUntouched()
	requireAdditions()
}
