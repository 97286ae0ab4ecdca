package controlplane

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/backup"
	"nswatcher/integration/lab/check"
)

func TestAControllerThatKeepsCopyingCausesNoWriteLoop(t *testing.T) {
	lab.Parallel(t)
	source, ns := lab.Managed(t), lab.Managed(t)
	audit := lab.StartAudit(t)
	marks := fmt.Sprintf(`"metadata":{"annotations":{%q:%q}}`, backup.UIDAnnotation, source.Get().UID)
	copyRole := func() {
		_, err := lab.Kube.RbacV1().Roles(ns.Name).Patch(t.Context(), "nswatcher-fetcher", types.MergePatchType, []byte("{"+marks+"}"), metav1.PatchOptions{})
		require.NoError(t, err)
	}
	copyBinding := func() {
		patch := fmt.Appendf(nil, `{%s,"subjects":[{"kind":"ServiceAccount","namespace":%q,"name":"fission-fetcher"}]}`, marks, source.Name)
		_, err := lab.Kube.RbacV1().RoleBindings(ns.Name).Patch(t.Context(), "nswatcher-fetcher", types.MergePatchType, patch, metav1.PatchOptions{})
		require.NoError(t, err)
	}
	writesAreFew := func(resource string) error {
		// A write that loses to the next copying is repeated.
		writes := slices.DeleteFunc(audit.Writes(ns.Name, resource), func(r lab.APIRequest) bool { return r.Code == http.StatusConflict })
		if len(writes) > 3 {
			return fmt.Errorf("the writes are %v", writes)
		}
		return nil
	}

	lab.Consistently(t, 3*time.Second, "a copy that fits is used", func() error {
		copyRole()
		if ready := ns.Condition(lab.Ready); ready.Status != corev1.ConditionTrue {
			return fmt.Errorf("FissionReady is %v", ready)
		}
		return writesAreFew("roles")
	})

	lab.Eventually(t, "a copy that does not fit to be reported", func() error {
		copyBinding()
		if ready := ns.Condition(lab.Ready); ready.Reason != "ObjectConflict" || !strings.Contains(ready.Message, "is a copy") {
			return fmt.Errorf("FissionReady is %v", ready)
		}
		return nil
	})
	lab.Consistently(t, 2*time.Second, "the repairs have ended", func() error { copyBinding(); return writesAreFew("rolebindings") })
	assert.Contains(t, check.Run(t, ns.Name).One(t, "copies", "fail", ns.Name).Symptom, source.Name+"/fission-fetcher")

	ns.Kubectl("delete", "--wait=false", "rolebinding/nswatcher-fetcher")
	ns.WaitReady()
}
