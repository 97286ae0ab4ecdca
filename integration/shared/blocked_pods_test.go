package shared

import (
	"testing"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"nswatcher/integration/lab"
)

func TestPodsThatCannotRunAreSurfacedOnTheNamespace(t *testing.T) {
	lab.Parallel(t)
	for name, block := range map[string]struct {
		impose       func(*testing.T, *lab.Namespace)
		image        string
		reason, says string
	}{
		"quota": {
			func(t *testing.T, ns *lab.Namespace) { t.Helper(); lab.ImposeQuota(t, ns, "pods=0") },
			lab.EnvImage, "PodsRefused", "exceeded quota: tight",
		},
		"pod security": {
			func(_ *testing.T, ns *lab.Namespace) { ns.SetLabel("pod-security.kubernetes.io/enforce", "restricted") },
			lab.EnvImage, "PodsRefused", "violates PodSecurity",
		},
		"private image": {func(*testing.T, *lab.Namespace) {}, "127.0.0.1:1/private:1", "ImageNotPulled", "127.0.0.1:1/private:1"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ns := lab.Managed(t)
			block.impose(t, ns)
			ns.Environment("blocked", func(e *fv1.Environment) { e.Spec.Runtime.Image = block.image })
			assert.Contains(t, ns.WaitCondition(lab.Ready, corev1.ConditionFalse, block.reason).Message, block.says)
			assert.Equal(t, corev1.EventTypeWarning, ns.WaitEvent(block.reason, block.says).Type)

			ns.Kubectl("delete", "environment", "blocked")
			ns.WaitCondition("FissionWorkloads", "", "")
			ns.WaitReady()
		})
	}
}
