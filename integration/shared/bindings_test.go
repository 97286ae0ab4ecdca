package shared

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/check"
)

func TestAComponentIsBoundOnlyWhereItHasWork(t *testing.T) {
	lab.Parallel(t)
	ns := lab.NewNamespace(t)
	bindings := func() []string {
		return strings.Fields(lab.Run(t, "kubectl", "-n", ns.Name, "get", "rolebindings", "-o", "jsonpath={.items[*].metadata.name}"))
	}
	checked := func() string { return check.Run(t, ns.Name).One(t, "objects", "pass", "in place").Message }
	audit := lab.StartAudit(t)
	ns.Label()
	ns.WaitEvent("Ready", "")
	essential := []string{"nswatcher-builder", "nswatcher-executor", "nswatcher-fetcher"}
	assert.Equal(t, essential, bindings())
	assert.Contains(t, checked(), "all 7 ")
	// A review is repeated while the authorizer has yet to hear of a binding.
	reviews := audit.Writes(ns.Name, "localsubjectaccessreviews")
	assert.GreaterOrEqual(t, len(reviews), len(essential))
	stored := slices.DeleteFunc(audit.Writes(ns.Name, append(lab.RBAC, "events", "namespaces")...), func(r lab.APIRequest) bool { return r.Code >= http.StatusBadRequest })
	assert.LessOrEqual(t, len(stored), 15, "7 objects, 2 conditions and 6 Events: %v", stored)

	ns.AddRareTimeTrigger() // The timer needs no binding.
	ns.AddQuietWatchTrigger()
	ns.WaitEvent("ShardStarted", "kubewatcher")
	assert.Equal(t, append(essential, "nswatcher-kubewatcher"), bindings())
	assert.Contains(t, checked(), "all 8 ")
	assert.Empty(t, ns.Events("Repaired"))
	assert.Len(t, ns.Events("Ready"), 1, "it stayed Ready")

	lab.Run(t, "kubectl", "-n", ns.Name, "delete", "--wait=false", "rolebinding/nswatcher-kubewatcher")
	lab.Eventually(t, "the binding to be back", func() error {
		_, err := lab.Kube.RbacV1().RoleBindings(ns.Name).Get(t.Context(), "nswatcher-kubewatcher", metav1.GetOptions{})
		return err
	})
	assert.Equal(t, http.StatusNotFound, lab.Admin(t, "executor", "/debug/pprof/heap?debug=1").Status, "profiling is off by default")
}
