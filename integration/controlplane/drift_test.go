package controlplane

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nswatcher/integration/lab"
)

func TestDriftIsRepaired(t *testing.T) {
	lab.Parallel(t)
	ns := lab.Managed(t)
	ns.AddQuietWatchTrigger()
	complete := lab.CompleteObjects(t, ns)
	const strip = "app.kubernetes.io/managed-by-"

	for _, drift := range [][]string{
		{"delete", "--wait=false", "serviceaccount/fission-builder"},
		{"delete", "--wait=false", "role/nswatcher-fetcher"},
		{"delete", "--wait=false", "rolebinding/nswatcher-executor"},
		{"patch", "role/nswatcher-builder", "-p", `{"rules":[{"apiGroups":[""],"resources":["secrets"],"verbs":["*"]}]}`},
		{"patch", "rolebinding/nswatcher-kubewatcher", "-p", `{"subjects":[{"kind":"User","name":"someone-else"}]}`},
		{"label", "serviceaccount/fission-fetcher", strip},
		{"label", "role/nswatcher-fetcher", strip},
		{"label", "rolebinding/nswatcher-builder", strip},
	} {
		ns.Kubectl(drift...)
		began := time.Now()
		lab.Eventually(t, fmt.Sprint("the repair of ", drift), func() error { return lab.HasObjects(t.Context(), ns.Name, complete) })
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
	lab.Eventually(t, "the repair of the roleRef", func() error { return lab.HasObjects(t.Context(), ns.Name, complete) })
	ns.WaitReady()
}

func TestAControllerThatUndoesRepairsCausesNoHotLoop(t *testing.T) {
	lab.Parallel(t)
	ns := lab.Managed(t)
	complete := lab.CompleteObjects(t, ns)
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
	lab.Eventually(t, "the last repair", func() error { return lab.HasObjects(t.Context(), ns.Name, complete) })
	ns.WaitReady()
}
