package controlplane

import (
	"net/http"
	"testing"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"nswatcher/integration/lab"
)

func TestASuspensionOutlastsFluxRevertingIt(t *testing.T) {
	lab.Parallel(t)
	const suspended = "nswatcher.fission.io/suspended"
	synced, plain := lab.Managed(t), lab.Managed(t)
	synced.SetLabel("kustomize.toolkit.fluxcd.io/name", "teams")
	for _, ns := range []*lab.Namespace{synced, plain} {
		ns.Annotate(suspended, "true")
		ns.WaitCondition(lab.Ready, corev1.ConditionFalse, "Suspended")
		lab.Run(t, "kubectl", "annotate", "namespace", ns.Name, suspended+"-")
	}

	// The sidecars see changes in order, so they have seen the other namespace lose its annotation too.
	plain.WaitReady()
	plain.WaitEvent("Resumed", "")
	assert.Equal(t, "Suspended", synced.Condition(lab.Ready).Reason)
	assert.Contains(t, synced.Condition(lab.Routed).Message, "is set to false")
	trigger := synced.Trigger("", fv1.HTTPTriggerSpec{RelativeURL: "/" + synced.Name, FunctionReference: lab.Ref("f")})
	lab.WaitStatus(t, trigger.Spec.RelativeURL, http.StatusServiceUnavailable)

	synced.Annotate(suspended, "false")
	synced.WaitReady()
	synced.WaitEvent("Resumed", "")
}
