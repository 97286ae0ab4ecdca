package integration

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nswatcher/integration/lab"
)

func TestDriftIsRepaired(t *testing.T) {
	lab.Parallel(t)
	ns := lab.Managed(t)
	giveTimerWork(t, ns)
	complete := lifeComplete(t, ns)
	const strip = "app.kubernetes.io/managed-by-"

	for _, drift := range [][]string{
		{"delete", "--wait=false", "serviceaccount/fission-builder"},
		{"delete", "--wait=false", "role/nswatcher-fetcher"},
		{"delete", "--wait=false", "rolebinding/nswatcher-executor"},
		{"patch", "role/nswatcher-builder", "-p", `{"rules":[{"apiGroups":[""],"resources":["secrets"],"verbs":["*"]}]}`},
		{"patch", "rolebinding/nswatcher-timer", "-p", `{"subjects":[{"kind":"User","name":"someone-else"}]}`},
		{"label", "serviceaccount/fission-fetcher", strip},
		{"label", "role/nswatcher-fetcher", strip},
		{"label", "rolebinding/nswatcher-builder", strip},
	} {
		lifeKubectl(t, ns, drift...)
		began := time.Now()
		lab.Eventually(t, fmt.Sprint("the repair of ", drift), func() error { return lifeHas(t.Context(), ns.Name, complete) })
		t.Logf("%v: repaired within %s", drift[:3], time.Since(began).Round(time.Millisecond))
	}
	ns.WaitEvent("Repaired", "fission-builder")
	ns.WaitEvent("Repaired", "nswatcher-executor")

	// A roleRef is immutable, so changing it is a race with the repair to recreate the binding.
	bindings := lab.Kube.RbacV1().RoleBindings(ns.Name)
	lab.Eventually(t, "a binding with another roleRef", func() error {
		binding, err := bindings.Get(t.Context(), "nswatcher-builder", metav1.GetOptions{})
		if err != nil {
			return err
		}
		require.NoError(t, bindings.Delete(t.Context(), binding.Name, metav1.DeleteOptions{}))
		binding.ResourceVersion, binding.UID = "", ""
		binding.RoleRef = rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: "view"}
		_, err = bindings.Create(t.Context(), binding, metav1.CreateOptions{})
		return err
	})
	lab.Eventually(t, "the repair of the roleRef", func() error { return lifeHas(t.Context(), ns.Name, complete) })
	ns.WaitReady()
}

func TestPodsServeAgainAfterTheirAccountIsDeleted(t *testing.T) {
	lab.Parallel(t)
	ns := lab.Managed(t)
	warm := ns.Serve(lab.Function{})
	warmPods := lab.Snapshot(t, ns.Name, lifeWarm)
	var pool map[string]lab.PodState
	lab.Eventually(t, "the pool is refilled", func() error {
		if pool = lab.Snapshot(t, ns.Name, "managed=true"); len(pool) == 0 {
			return fmt.Errorf("no pod in the pool of %s", ns.Name)
		}
		return nil
	})

	lifeKubectl(t, ns, "delete", "--wait=false", "serviceaccount/fission-fetcher")
	ns.WaitEvent("PodsReplaced", "")
	for name := range pool {
		assert.NotContains(t, lab.Snapshot(t, ns.Name, "managed=true"), name, "a pod with a dead token is still in the pool")
	}
	ns.Serve(lab.Function{Code: "fetched with the new token"})
	require.NoError(t, lab.Answers(warm.Path, 200, warm.Code))
	assert.Subset(t, lab.Snapshot(t, ns.Name, lifeWarm), warmPods, "a warm pod has no more need of its token")
}

func TestAControllerThatUndoesRepairsCausesNoHotLoop(t *testing.T) {
	lab.Parallel(t)
	ns := lab.Managed(t)
	complete := lifeComplete(t, ns)
	audit := lab.StartAudit(t)
	undo := func() {
		_, err := lab.Kube.RbacV1().Roles(ns.Name).Patch(t.Context(), "nswatcher-builder", types.MergePatchType, []byte(`{"rules":null}`), metav1.PatchOptions{})
		require.NoError(t, err)
	}

	began := time.Now()
	lab.Eventually(t, "the repairs slow down", func() error {
		undo()
		if reason := ns.Condition(lab.Ready).Reason; reason != "RepairContested" {
			return fmt.Errorf("FissionReady has the reason %s", reason)
		}
		return nil
	})
	lab.Consistently(t, 5*time.Second, "the repairs stay few", func() error {
		undo()
		// A write that loses to the next undoing is part of the same repair.
		repairs := slices.DeleteFunc(audit.Writes(ns.Name, "roles"), func(r lab.APIRequest) bool { return r.Code == http.StatusConflict })
		if allowed := 16 + int(time.Since(began)/(10*time.Second)); len(repairs) > allowed {
			return fmt.Errorf("%d repairs of the Role, where %d are allowed", len(repairs), allowed)
		}
		return nil
	})
	lab.Eventually(t, "the last repair", func() error { return lifeHas(t.Context(), ns.Name, complete) })
	ns.WaitReady()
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

	lifeKubectl(t, ns, "patch", "serviceaccount/fission-builder", "-p",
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
	lifeWaitClean(t, ns)
	requireUntouched()
	requireAdditions()
}
